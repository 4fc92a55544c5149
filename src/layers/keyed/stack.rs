//! One key's stack, which is built on first use.

use std::sync::OnceLock;

use crate::runtime::sync::Mutex;
use crate::settings::SettingsError;

pub(super) struct LazyStack<L> {
    stack: OnceLock<L>,
    /// Why the latest build failed. It is held during a build, so that concurrent first calls build only one stack.
    last_error: Mutex<Option<SettingsError>>,
}

impl<L> LazyStack<L> {
    pub(super) fn new() -> Self {
        Self { stack: OnceLock::new(), last_error: Mutex::default() }
    }

    /// A failed build is not remembered, so the key works as soon as its data has been corrected.
    pub(super) fn get_or_build(&self, build: impl FnOnce() -> Result<L, SettingsError>) -> Result<&L, SettingsError> {
        if let Some(stack) = self.stack.get() {
            return Ok(stack);
        }
        let mut last_error = self.last_error.lock();
        if let Some(built_meanwhile) = self.stack.get() {
            return Ok(built_meanwhile);
        }
        let error = match build() {
            Ok(stack) => return Ok(self.stack.get_or_init(|| stack)),
            Err(error) => error,
        };
        let is_new = last_error.replace(error.clone()).as_ref() != Some(&error);
        drop(last_error);
        if is_new {
            tracing::error!(%error, "a key's layers could not be built");
        }
        Err(error)
    }
}
