//! The keys that have a command, and the choice of which to evict.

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

/// With this many unproven keys, those that have had only bad requests are evicted even if the table has room.
const MAX_UNPROVEN: usize = 16;

/// How many unproven keys are checked for each new key. This bounds the work that a flood of new keys causes.
const MAX_EVICTION_CHECKS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) max_keys: Arg,
    pub(super) idle: Arg,
}

type Build<L, P> = Box<dyn Fn(Command<P>, Option<&str>) -> L + Send + Sync>;

/// When a key was last used. Each call holds a clone until its response's head arrives.
pub(super) type InUse = Arc<AtomicU64>;

/// Its `Arc` counts the tables that use a command, since two keyed layers may have the same name.
#[derive(Default)]
struct CommandUsers;

struct Entry<L, P> {
    key: Arc<str>,
    command: Command<P>,
    /// Built on first use, so that the user's closure runs under none of the table's locks.
    stack: LazyStack<L>,
    used: InUse,
    users: Arc<CommandUsers>,
    retention: Arc<Retention>,
}

impl<L, P> Entry<L, P> {
    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.used) > 1 || self.command.state.in_flight.get() > 0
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
    /// The keys that are not yet known to have had a success, oldest first. It is locked, before `entries`, whenever a
    /// key is added or removed.
    unproven: Mutex<VecDeque<Arc<str>>>,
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
            unproven: Mutex::default(),
            swept: AtomicU64::new(0),
            overflow: Overflow::default(),
        }
    }

    /// Runs `wrap` on the key's stack, or on the shared stack if there is no key or no room for it.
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
            let build = || entry.command.build_stack(&self.registry, || (self.build)(entry.command.clone(), key));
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
        let mut unproven = self.unproven.lock();
        if let Some(admitted_meanwhile) = self.find(key, now) {
            return Some(admitted_meanwhile);
        }
        let is_full = || self.entries.lock().len() >= max_keys;
        for _ in 0..MAX_EVICTION_CHECKS.min(unproven.len()) {
            let (is_full, is_crowded) = (is_full(), unproven.len() >= MAX_UNPROVEN);
            let Some(oldest) = unproven.pop_front_if(|_| is_full || is_crowded) else { break };
            let entry = self.entries.lock()[&oldest].clone();
            let (counts, _) = entry.command.state.meter.counts(now);
            let has_failed = counts[Outcome::Failure] + counts[Outcome::Timeout] > 0;
            let has_succeeded = counts[Outcome::Success] > 0;
            if !has_succeeded && ((has_failed && !is_full) || !self.evict(entry, now, removed)) {
                unproven.push_back(oldest);
            }
        }
        if is_full() {
            return None;
        }

        let name = self.shared().name();
        let command = self.registry.command_for(&format!("{name}:{key}")).default_group(name);
        let (users, used) = (command.state.extension(), InUse::new(AtomicU64::new(now.0)));
        let (stack, retention) = (LazyStack::new(), command.state.extension());
        let entry = Arc::new(Entry { key: key.into(), command, stack, used: used.clone(), users, retention });
        unproven.push_back(entry.key.clone());
        self.entries.lock().insert(entry.key.clone(), entry.clone());
        Some((entry, used))
    }

    /// Evicts idle keys, a few times in each idle period. Calls drive this, so it needs no task.
    fn sweep(&self, now: Tick, idle: u64, removed: &mut Entries<L, P>) {
        let swept = self.swept.load(Relaxed);
        if now.since(Tick(swept)) < idle / 4 || self.swept.compare_exchange(swept, now.0, Relaxed, Relaxed).is_err() {
            return;
        }
        self.overflow.expire(self.shared(), now, idle);
        let mut unproven = self.unproven.lock();
        let is_idle = |entry: &&Arc<Entry<L, P>>| now.since(Tick(entry.used.load(Relaxed))) >= idle;
        let idle: Entries<L, P> = self.entries.lock().values().filter(is_idle).cloned().collect();
        for entry in idle {
            self.evict(entry, now, removed);
        }
        let entries = self.entries.lock();
        unproven.retain(|key| entries.contains_key(key));
    }

    /// Evicts a key, unless a call is using it, its quota is partly spent, or an operator has forced its circuit.
    fn evict(&self, entry: Arc<Entry<L, P>>, now: Tick, removed: &mut Entries<L, P>) -> bool {
        if entry.is_forced() {
            return false;
        }
        let mut entries = self.entries.lock();
        if entry.is_busy() || entry.retention.is_retained(now) {
            return false;
        }
        entries.remove(&entry.key);
        drop(entries);
        // If only the command and this entry hold a reference, no other table uses the command.
        if Arc::strong_count(&entry.users) == 2 {
            self.registry.remove_command(entry.command.name());
        }
        removed.push(entry);
        true
    }
}
