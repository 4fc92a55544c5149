//! The pools of one registry, by name.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::builder::Spec;
use super::{CloseOnDrop, ThreadPool, Workers};
use crate::runtime::sync::Mutex;
use crate::settings::{Scope, SettingsError, Stack};

/// It holds weak references. The registry keeps alive the pools that were built in code, and a command keeps alive the
/// pool that a setting named for it.
#[derive(Default)]
pub(crate) struct Directory(Mutex<BTreeMap<Arc<str>, Weak<CloseOnDrop>>>);

impl Directory {
    /// The pool of this name, created from the settings if there is none.
    pub(crate) fn get(&self, name: &Arc<str>, settings: &Stack) -> ThreadPool {
        let mut pools = self.0.lock();
        pools.get(name).and_then(Weak::upgrade).map_or_else(
            || {
                let pool = ThreadPool(Arc::new(CloseOnDrop(Arc::new(Workers::new(name.clone())))));
                pool.retune(settings);
                if pools.len().is_power_of_two() || pools.len().is_multiple_of(64) {
                    pools.retain(|_, owner| owner.strong_count() > 0);
                }
                pools.insert(name.clone(), Arc::downgrade(&pool.0));
                pool
            },
            ThreadPool,
        )
    }

    pub(crate) fn build(&self, spec: Spec, settings: &Stack) -> Result<ThreadPool, SettingsError> {
        let pool = self.get(&spec.name, settings);
        let workers = pool.workers();
        let check = |(setting, value): &(_, _)| match workers.tuning.own(*setting) {
            Some(first) if first != *value => Err(SettingsError::new(format_args!(
                "`{setting}` is {value}, but the pool was already built with {first}"
            ))),
            _ => setting.check(value),
        };
        spec.args.iter().try_for_each(check).map_err(|error| error.at(Scope::Pool(spec.name.clone())))?;
        spec.args.into_iter().try_for_each(|(setting, value)| workers.tuning.set(setting, value))?;
        workers.configure(spec.inline, spec.stack_size);
        Ok(pool)
    }

    pub(crate) fn all(&self) -> Vec<ThreadPool> {
        self.0.lock().values().filter_map(Weak::upgrade).map(ThreadPool).collect()
    }
}

#[cfg(all(test, not(tower_hystrix_shuttle)))]
mod tests {
    use super::*;

    #[test]
    fn names_of_pools_that_are_gone_do_not_pile_up() {
        let (directory, settings) = (Directory::default(), Stack::default());
        (0..200).for_each(|name| drop(directory.get(&name.to_string().into(), &settings)));
        assert!(directory.0.lock().len() <= 64);
    }
}
