//! The one rule for an invalid argument: it is an error inside `try_build`, and a panic anywhere else.

use super::Registry;
use crate::command::Command;
use crate::settings::{Scope, SettingsError};

impl Registry {
    /// Builds layers from values that may be invalid, such as a tenant's limit from a database.
    ///
    /// An invalid argument to a layer or a [`Command`] normally panics, because it is usually a constant. While `build`
    /// runs, it is returned as an error instead. This covers the commands of this registry, on the calling thread.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_hystrix::{Registry, StandardLayer};
    ///
    /// let registry = Registry::new();
    /// let (tenant, limit) = (registry.command("tenant"), 0);
    /// let layer = registry.try_build(|| StandardLayer::new(&tenant, limit, Duration::from_secs(1)));
    /// assert!(layer.unwrap_err().to_string().contains("`semaphore.limit` expects a whole number from 1"));
    /// ```
    ///
    /// [`KeyedLayer`](crate::KeyedLayer) and `Replicas` already run their closures this way.
    ///
    /// # Errors
    ///
    /// If an argument was invalid. The error names the first such argument. `build` still runs to its end, and
    /// its result is dropped.
    pub fn try_build<T>(&self, build: impl FnOnce() -> T) -> Result<T, SettingsError> {
        self.environment.settings.lock().builds.begin();
        let _guard = BuildGuard(self);
        let value = build();
        let error = self.environment.settings.lock().builds.error_slot().and_then(Option::take);
        error.map_or(Ok(value), Err)
    }
}

/// Ends the build, also when the user's closure panics.
struct BuildGuard<'a>(&'a Registry);

impl Drop for BuildGuard<'_> {
    fn drop(&mut self) {
        self.0.environment.settings.lock().builds.end();
    }
}

impl<P> Command<P> {
    /// Refuses an argument that was given for this command. If this returns, the caller must ignore the argument.
    #[track_caller]
    pub(crate) fn refuse(&self, error: SettingsError) {
        self.fail_build(error.at(Scope::command(self.name())));
    }

    /// Makes `error` the result of the enclosing `try_build`, or panics if there is none.
    #[track_caller]
    pub(crate) fn fail_build(&self, error: SettingsError) {
        let mut settings = self.state.environment.settings.lock();
        if let Some(slot) = settings.builds.error_slot() {
            slot.get_or_insert(error);
        } else {
            drop(settings);
            panic!("{error}");
        }
    }

    pub(crate) fn is_in_try_build(&self) -> bool {
        self.state.environment.settings.lock().builds.error_slot().is_some()
    }
}
