//! The crate's synchronisation primitives. The interleaving tests replace them with shuttle's.

use std::fmt;
use std::sync::PoisonError;

#[cfg(tower_hystrix_shuttle)]
use shuttle as provider;
#[cfg(not(tower_hystrix_shuttle))]
use std as provider;

#[cfg(not(tower_hystrix_shuttle))]
pub(crate) use ::thread_local::ThreadLocal;
pub(crate) use provider::sync::{MutexGuard, atomic};
pub(crate) use provider::{thread, thread_local};

#[cfg(tower_hystrix_shuttle)]
pub(crate) use crate::testing::interleavings::ThreadLocal;

/// A mutex that ignores poisoning, so that a panic in user code, such as a key's `Hash`, cannot disable a command.
#[derive(Default)]
pub(crate) struct Mutex<T>(provider::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(provider::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mutex").finish_non_exhaustive()
    }
}
