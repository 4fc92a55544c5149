//! Finds commands and pools by name, and takes snapshots of all of them.

#[cfg(any(feature = "metrics", feature = "opentelemetry"))]
pub(crate) mod removed;
mod snapshots;
mod source;
mod try_build;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::snapshots::Snapshots;
pub use self::source::Source;
use crate::command::{Command, Environment, State};
use crate::layers::thread_pool::pool::{ThreadPool, ThreadPoolBuilder};
use crate::metrics::{Change, Events, Snapshot};
use crate::protocol::Role;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::settings::Review;

/// The commands, pools, settings and metrics of one application.
///
/// Clones are handles to the same registry. Two registries share nothing, and building one needs no
/// runtime.
#[derive(Clone, Default)]
pub struct Registry {
    environment: Arc<Environment>,
    commands: Arc<Mutex<BTreeMap<Arc<str>, Arc<State>>>>,
    /// These are not in the environment, because any layer would then keep every pool alive through its command.
    built_pools: Arc<Mutex<BTreeMap<String, ThreadPool>>>,
    /// Lock order: the settings first, then this.
    review: Arc<Mutex<Review>>,
    /// Lock order: the commands first, then this.
    #[cfg(any(feature = "metrics", feature = "opentelemetry"))]
    removals: Arc<removed::Removals>,
}

impl Registry {
    /// An empty registry.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the command of this name, and creates it on first use. It guards a service that fails with an `Err`.
    #[must_use]
    pub fn command(&self, name: &str) -> Command {
        self.command_for(name)
    }

    pub(crate) fn command_for<P: Role>(&self, name: &str) -> Command<P> {
        let known = self.commands.lock().get(name).cloned();
        let state = known.unwrap_or_else(|| self.create(name.into()));
        Command::new(state)
    }

    fn create(&self, name: Arc<str>) -> Arc<State> {
        let settings = self.environment.settings.lock();
        let mut commands = self.commands.lock();
        let state = commands.entry(name).or_insert_with_key(|name| {
            let state = Arc::new(State::new(name.clone(), self.environment.clone()));
            state.retune(&settings);
            state
        });
        let state = state.clone();
        drop((commands, settings));
        self.environment.event_bus.deliver();
        state
    }

    /// Removes a command, and returns whether it existed.
    ///
    /// Layers that were built from it keep working, but no longer appear in snapshots or get updates of the settings.
    #[allow(clippy::must_use_candidate)]
    pub fn remove_command(&self, name: &str) -> bool {
        let mut commands = self.commands.lock();
        let removed = commands.remove(name);
        #[cfg(any(feature = "metrics", feature = "opentelemetry"))]
        if let Some(state) = &removed {
            self.removals.push(state);
        }
        drop(commands);
        removed.is_some()
    }

    /// Starts to build the thread pool of this name.
    pub fn thread_pool(&self, name: &str) -> ThreadPoolBuilder {
        let Self { environment, built_pools, .. } = self.clone();
        ThreadPoolBuilder::new(name, move |spec| {
            let pool = environment.pools.build(spec, &environment.settings.lock())?;
            built_pools.lock().insert(pool.name().into(), pool.clone());
            Ok(pool)
        })
    }

    /// Returns the source of settings of this name, and creates it on first use. Where two sources give the same
    /// setting, the source that was created later wins.
    #[must_use]
    pub fn source(&self, name: &str) -> Source {
        Source::new(self.clone(), name.into())
    }

    /// The current metrics of every command and pool.
    #[must_use]
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_of(&self.states())
    }

    fn snapshot_of(&self, states: &[Arc<State>]) -> Snapshot {
        let now = Tick::now();
        Snapshot {
            commands: states.iter().map(|state| state.snapshot(now)).collect(),
            pools: self.environment.pools.all().iter().map(ThreadPool::snapshot).collect(),
        }
    }

    /// A stream that yields a snapshot at once, and then every `period`. If its reader is slow, snapshots are skipped
    /// and not queued.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn snapshots(&self, period: Duration) -> Snapshots {
        Snapshots::new(self.clone(), period)
    }

    /// A stream of every outcome, action and change from now on.
    pub fn events(&self) -> Events {
        self.environment.event_bus.events()
    }

    /// A stream of the changes of circuits and settings from now on. It has no events of calls, so heavy traffic cannot
    /// make its reader miss a change.
    pub fn changes(&self) -> Events {
        self.environment.event_bus.changes()
    }

    /// Recent changes of circuits and settings, oldest first.
    ///
    /// The timeline keeps the start and the latest probes of every ongoing outage, for up to 10,000 outages. It also
    /// keeps the latest 256 other changes of circuits, with their latest probes, and the latest 256 changes of
    /// settings.
    #[must_use]
    pub fn timeline(&self) -> Vec<Arc<Change>> {
        self.environment.event_bus.timeline()
    }

    fn states(&self) -> Vec<Arc<State>> {
        self.commands.lock().values().cloned().collect()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("commands", &self.states()).finish_non_exhaustive()
    }
}
