use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};

use super::Registry;
use crate::metrics::ChangeKind;
use crate::settings::{Scope, Setting, Settings, SettingsError, Value};

/// One place that overrides come from, such as a file or an admin endpoint. See [`Registry::source`].
///
/// What it has applied stays in force when the handle is dropped.
#[derive(Clone, Debug)]
pub struct Source {
    registry: Registry,
    name: Arc<str>,
    position: usize,
}

impl Source {
    pub(super) fn new(registry: Registry, name: Arc<str>) -> Self {
        let position = registry.environment.settings.lock().position(&name);
        Self { registry, name, position }
    }

    /// The source's name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Everything that this source says now.
    #[must_use]
    pub fn settings(&self) -> Settings {
        self.registry.environment.settings.lock().settings(self.position).clone()
    }

    /// Replaces everything that this source says.
    ///
    /// # Errors
    ///
    /// If the values contradict each other. Nothing changes then.
    pub fn apply(&self, settings: Settings) -> Result<(), SettingsError> {
        self.update(|_| Ok(settings))
    }

    /// Sets one value, and keeps the others.
    ///
    /// # Errors
    ///
    /// As [`Settings::set`] and [`apply`](Self::apply).
    pub fn set(&self, scope: Scope, setting: Setting, value: impl Into<Value>) -> Result<(), SettingsError> {
        let value = value.into();
        self.update(|current| {
            let mut settings = current.clone();
            settings.set(scope, setting, value).map(|()| settings)
        })
    }

    /// Removes one value, so that the next level of precedence applies again.
    ///
    /// # Errors
    ///
    /// As [`apply`](Self::apply).
    pub fn unset(&self, scope: Scope, setting: Setting) -> Result<(), SettingsError> {
        self.update(|current| {
            let mut settings = current.clone();
            settings.unset(scope, setting);
            Ok(settings)
        })
    }

    /// Applies each item of a stream until it ends. An item is [`Settings`], or a `Result` of them.
    ///
    /// A bad item changes nothing. It is logged, and reported as [`ChangeKind::SettingsRefused`].
    pub async fn follow(self, updates: impl Stream<Item: Into<Result<Settings, SettingsError>>>) {
        let mut updates = pin!(updates);
        while let Some(update) = updates.next().await {
            self.offer(update.into());
        }
    }

    /// Applies an update, or reports why not.
    pub(crate) fn offer(&self, update: Result<Settings, SettingsError>) {
        if let Err(error) = self.update(|_| update) {
            let hub = &self.registry.environment.hub;
            hub.enter(ChangeKind::SettingsRefused(error));
            hub.deliver();
        }
    }

    fn update(&self, next: impl FnOnce(&Settings) -> Result<Settings, SettingsError>) -> Result<(), SettingsError> {
        let environment = &self.registry.environment;
        let mut stack = environment.settings.lock();
        let changes = next(stack.settings(self.position))
            .and_then(|settings| stack.replace(self.position, settings))
            .map_err(|error| error.at(&self.name))?;
        for change in changes {
            environment.hub.enter(ChangeKind::Setting(change));
        }
        let (states, pools) = (self.registry.states(), environment.pools.all());
        for state in &states {
            state.retune(&stack);
        }
        for pool in &pools {
            pool.retune(&stack);
        }
        drop(stack);
        pools.iter().for_each(crate::layers::thread_pool::pool::ThreadPool::resize);
        environment.hub.deliver();
        Ok(())
    }
}
