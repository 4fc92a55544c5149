//! The keys that have a command, and which of them make way.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::overflow::Overflow;
use super::stack::LazyStack;
use crate::command::Command;
use crate::command::registry::Registry;
use crate::layers::retention::Retention;
use crate::metrics::CircuitState;
use crate::outcome::Outcome;
use crate::protocol::Role;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::settings::{Arg, Setting, SettingsError};

const MAX_KEY_BYTES: usize = 256;

/// Past this many keys on trial, those that have had only bad requests make way even if there is room.
const MAX_DOUBTFUL: usize = 16;

/// Keys on trial that one new key looks at, so that a flood costs the same however many there are.
const REVIEWS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) max_keys: Arg,
    pub(super) idle: Arg,
}

type Build<L, P> = Box<dyn Fn(Command<P>, Option<&str>) -> L + Send + Sync>;

/// When a key was last used. Each call holds a clone until it has its head.
pub(super) type InUse = Arc<AtomicU64>;

/// Held on a command by each table that lists it, since two layers may have one name.
#[derive(Default)]
struct Lease;

struct Entry<L, P> {
    key: Arc<str>,
    command: Command<P>,
    /// Built on first use, so that the user's closure runs under none of the table's locks.
    stack: LazyStack<L>,
    used: InUse,
    lease: Arc<Lease>,
    retention: Arc<Retention>,
}

impl<L, P> Entry<L, P> {
    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.used) > 1 || self.command.state.meter.in_flight() > 0
    }

    fn is_forced(&self) -> bool {
        matches!(self.command.circuit().state(), CircuitState::ForcedOpen | CircuitState::ForcedClosed)
    }
}

/// A key whose stack could not be built.
pub(super) struct InvalidKey<P> {
    pub(super) command: Command<P>,
    pub(super) cause: SettingsError,
}

type Entries<L, P> = Vec<Arc<Entry<L, P>>>;

type ByKey<L, P> = HashMap<Arc<str>, Arc<Entry<L, P>>>;

pub(super) struct Table<L, P> {
    registry: Registry,
    shared: (Command<P>, L),
    build: Build<L, P>,
    entries: Mutex<ByKey<L, P>>,
    /// The keys not yet known to have had a success, oldest first. Held for any change of keys, and taken first.
    trial: Mutex<VecDeque<Arc<str>>>,
    swept: AtomicU64,
    overflow: Overflow,
}

impl<L, P> Table<L, P> {
    pub(super) fn shared(&self) -> &Command<P> {
        &self.shared.0
    }

    pub(super) fn shared_stack(&self) -> &L {
        &self.shared.1
    }
}

impl<L, P: Role> Table<L, P> {
    pub(super) fn new(registry: &Registry, name: &str, build: Build<L, P>) -> Self {
        let shared = registry.command_for(name).default_group(name).mount(Setting::KeyedMaxKeys);
        Self {
            registry: registry.clone(),
            shared: (shared.clone(), build(shared, None)),
            build,
            entries: Mutex::default(),
            trial: Mutex::default(),
            swept: AtomicU64::new(0),
            overflow: Overflow::default(),
        }
    }

    /// Runs `wrap` on the key's stack, or on the shared one if the key cannot have its own.
    pub(super) fn with_stack<R>(
        &self,
        key: Option<&str>,
        bounds: Bounds,
        wrap: impl FnOnce(&L) -> R,
    ) -> Result<(R, Option<InUse>), InvalidKey<P>> {
        let (now, tuning) = (Tick::now(), &self.shared().state.tuning);
        // Declared first, so that stacks are dropped when no lock is held.
        let mut removed = Entries::new();
        let has_key = key.is_some();
        let key = key.filter(|key| key.len() <= MAX_KEY_BYTES);
        let known = key.and_then(|key| self.find(key, now));
        self.sweep(now, tuning.get(Setting::KeyedIdle, bounds.idle), &mut removed);
        let max_keys = tuning.get(Setting::KeyedMaxKeys, bounds.max_keys) as usize;
        if let Some((entry, in_use)) = known.or_else(|| self.admit(key?, now, max_keys, &mut removed)) {
            let build = || self.registry.try_build(|| (self.build)(entry.command.clone(), key));
            return match entry.stack.get_or_build(build) {
                Ok(stack) => Ok((wrap(stack), Some(in_use))),
                Err(cause) => Err(InvalidKey { command: entry.command.clone(), cause }),
            };
        }
        if has_key {
            self.overflow.note(self.shared(), now);
        }
        Ok((wrap(self.shared_stack()), None))
    }

    fn find(&self, key: &str, now: Tick) -> Option<(Arc<Entry<L, P>>, InUse)> {
        let entries = self.entries.lock();
        let entry = entries.get(key)?;
        entry.used.store(now.0, Relaxed);
        Some((entry.clone(), entry.used.clone()))
    }

    fn admit(
        &self,
        key: &str,
        now: Tick,
        max_keys: usize,
        removed: &mut Entries<L, P>,
    ) -> Option<(Arc<Entry<L, P>>, InUse)> {
        let mut trial = self.trial.lock();
        if let Some(admitted_meanwhile) = self.find(key, now) {
            return Some(admitted_meanwhile);
        }
        let is_full = || self.entries.lock().len() >= max_keys;
        for _ in 0..REVIEWS.min(trial.len()) {
            let (is_full, is_crowded) = (is_full(), trial.len() >= MAX_DOUBTFUL);
            let Some(oldest) = trial.pop_front_if(|_| is_full || is_crowded) else { break };
            let entry = self.entries.lock()[&oldest].clone();
            let (counts, _) = entry.command.state.meter.counts(now);
            let has_failed = counts[Outcome::Failure] + counts[Outcome::Timeout] > 0;
            let is_real = counts[Outcome::Success] > 0;
            if !is_real && ((has_failed && !is_full) || !self.evict(entry, now, removed)) {
                trial.push_back(oldest);
            }
        }
        if is_full() {
            return None;
        }

        let name = self.shared().name();
        let command = self.registry.command_for(&format!("{name}:{key}")).default_group(name);
        let (lease, used) = (command.state.extension(), InUse::new(AtomicU64::new(now.0)));
        let (stack, retention) = (LazyStack::new(), command.state.extension());
        let entry = Arc::new(Entry { key: key.into(), command, stack, used: used.clone(), lease, retention });
        trial.push_back(entry.key.clone());
        self.entries.lock().insert(entry.key.clone(), entry.clone());
        Some((entry, used))
    }

    /// Forgets idle keys, a few times in each idle period. Calls drive this, so it needs no task.
    fn sweep(&self, now: Tick, idle: u64, removed: &mut Entries<L, P>) {
        let swept = self.swept.load(Relaxed);
        if now.since(Tick(swept)) < idle / 4 || self.swept.compare_exchange(swept, now.0, Relaxed, Relaxed).is_err() {
            return;
        }
        self.overflow.review(self.shared(), now, idle);
        let mut trial = self.trial.lock();
        let is_idle = |entry: &&Arc<Entry<L, P>>| now.since(Tick(entry.used.load(Relaxed))) >= idle;
        let idle: Entries<L, P> = self.entries.lock().values().filter(is_idle).cloned().collect();
        for entry in idle {
            self.evict(entry, now, removed);
        }
        let entries = self.entries.lock();
        trial.retain(|key| entries.contains_key(key));
    }

    /// Forgets a key, unless a call is using it, its quota is partly spent, or an operator has forced its circuit.
    fn evict(&self, entry: Arc<Entry<L, P>>, now: Tick, removed: &mut Entries<L, P>) -> bool {
        if entry.is_forced() {
            return false;
        }
        let mut entries = self.entries.lock();
        if entry.is_busy() || entry.retention.holds_at(now) {
            return false;
        }
        entries.remove(&entry.key);
        drop(entries);
        // The command's own hold on the lease, and this entry's.
        if Arc::strong_count(&entry.lease) == 2 {
            self.registry.remove_command(entry.command.name());
        }
        removed.push(entry);
        true
    }
}
