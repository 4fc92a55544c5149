//! Translates the five keys with which Hystrix sizes a pool into `pool.threads` and `pool.queue`. Each of the five
//! falls back to its `default` value separately.

use std::collections::{BTreeMap, BTreeSet};

use self::PoolKey::{Core, Diverge, Maximum, Queue, Threshold};
use super::value;
use crate::settings::{Scope, Setting, Settings, SettingsError, Value};

/// Hystrix's default for `coreSize` and `maximumSize`.
const HYSTRIX_THREADS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PoolKey {
    Core,
    Maximum,
    Diverge,
    Queue,
    Threshold,
}

impl PoolKey {
    pub(super) fn parse(self, text: &str) -> Result<u64, SettingsError> {
        match self {
            Core => value::count(Setting::PoolThreads, 0, text),
            Maximum => value::count(Setting::PoolThreads, 1, text),
            Diverge => value::flag(text).map(u64::from),
            Queue if text.parse::<i32>().is_ok_and(i32::is_negative) => Ok(0),
            Queue | Threshold => value::count(Setting::PoolQueue, 0, text),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PoolKeys(BTreeMap<(Scope, PoolKey), u64>);

impl PoolKeys {
    pub(super) fn insert(&mut self, scope: Scope, key: PoolKey, value: u64) {
        self.0.insert((scope, key), value);
    }

    /// Returns these keys merged with those of the earlier documents, which they override.
    pub(crate) fn over(&self, below: &Self) -> Self {
        Self(below.0.iter().chain(&self.0).map(|(key, value)| (key.clone(), *value)).collect())
    }

    pub(crate) fn has_all_of(&self, other: &Self) -> bool {
        other.0.keys().all(|key| self.0.contains_key(key))
    }

    /// Sets the size of each pool that `self` affects. `all` is `self` merged with the earlier documents.
    pub(super) fn size_pools(&self, all: &Self, settings: &mut Settings) -> Result<(), SettingsError> {
        for pool in all.pools() {
            // A pool that only inherits its keys gets no override, since an override would beat its argument in code.
            let affects = |keys| all.has(pool, keys) && (self.has(pool, keys) || self.has(&Scope::Defaults, keys));
            let thread_keys: &[_] = if all.diverges(pool) { &[Core, Maximum, Diverge] } else { &[Core, Diverge] };
            if let Some(threads) = all.threads(pool).filter(|_| affects(thread_keys)) {
                if threads == 0 {
                    let expected = "`coreSize` may be 0 only with `allowMaximumSizeToDivergeFromCoreSize`";
                    return Err(SettingsError::new(expected).at(pool));
                }
                settings.set(pool.clone(), Setting::PoolThreads, Value::Count(threads))?;
            }
            if let Some(queue) = all.queue(pool).filter(|_| affects(&[Queue, Threshold])) {
                settings.set(pool.clone(), Setting::PoolQueue, Value::Count(queue))?;
            }
        }
        Ok(())
    }

    /// If a key has no effect because another key is missing, returns the reason.
    pub(super) fn why_no_effect(&self, scope: &Scope, key: PoolKey) -> Option<&'static str> {
        let (works, reason): (fn(&Self, &Scope) -> bool, _) = match key {
            Maximum => (Self::diverges, "as in Hystrix, it needs `allowMaximumSizeToDivergeFromCoreSize=true`"),
            Diverge => (|keys, pool| keys.threads(pool).is_some(), "it needs a `coreSize` or a `maximumSize`"),
            Threshold => (|keys, pool| keys.get(pool, Queue) > Some(0), "it needs a `maxQueueSize` above zero"),
            Core | Queue => return None,
        };
        let is_inherited = || self.pools().into_iter().any(|pool| !self.has(pool, &[key]) && works(self, pool));
        (!(works(self, scope) || *scope == Scope::Defaults && is_inherited())).then_some(reason)
    }

    fn pools(&self) -> BTreeSet<&Scope> {
        self.0.keys().map(|(pool, _)| pool).collect()
    }

    fn has(&self, pool: &Scope, keys: &[PoolKey]) -> bool {
        keys.iter().any(|&key| self.0.contains_key(&(pool.clone(), key)))
    }

    fn get(&self, pool: &Scope, key: PoolKey) -> Option<u64> {
        self.0.get(&(pool.clone(), key)).or_else(|| self.0.get(&(Scope::Defaults, key))).copied()
    }

    fn diverges(&self, pool: &Scope) -> bool {
        self.get(pool, Diverge) == Some(1)
    }

    fn threads(&self, pool: &Scope) -> Option<u64> {
        let [core, maximum] = [Core, Maximum].map(|key| self.get(pool, key));
        core.or(maximum)?;
        let [core, maximum] = [core, maximum].map(|size| size.unwrap_or(HYSTRIX_THREADS));
        Some(if self.diverges(pool) { core.max(maximum) } else { core })
    }

    /// Returns the queue's size. Hystrix's default threshold of 5 is not applied, because it would silently turn a
    /// queue of 100 into a queue of 5.
    fn queue(&self, pool: &Scope) -> Option<u64> {
        Some(self.get(pool, Queue)?.min(self.get(pool, Threshold).unwrap_or(u64::MAX)))
    }
}
