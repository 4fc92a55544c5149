use std::pin::pin;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::{Stream, StreamExt};

use super::Registry;
use crate::command::State;
use crate::layers::thread_pool::pool::ThreadPool;
use crate::metrics::ChangeKind;
use crate::settings::{Refusal, Scope, Setting, Settings, SettingsError, SettingsReport, Target, Value};

/// One place that overrides come from, such as a file or an admin endpoint. See [`Registry::source`].
///
/// The source's settings stay in force when the handle is dropped.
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

    /// The settings that this source currently gives.
    #[must_use]
    pub fn settings(&self) -> Settings {
        self.registry.environment.settings.lock().settings(self.position).clone()
    }

    /// Replaces all settings of this source.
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
    /// An invalid item changes nothing. It is logged and reported as [`ChangeKind::SettingsRefused`], and
    /// [`Registry::settings_report`] lists it until a valid item arrives.
    pub async fn follow(self, updates: impl Stream<Item: Into<Result<Settings, SettingsError>>>) {
        let mut updates = pin!(updates);
        while let Some(update) = updates.next().await {
            self.offer(update.into());
        }
    }

    /// Applies an update, or reports why it was refused.
    pub(crate) fn offer(&self, update: Result<Settings, SettingsError>) {
        if let Err(error) = self.update(|_| update) {
            let environment = &self.registry.environment;
            let mut stack = environment.settings.lock();
            let refusal = &mut stack.source_mut(self.position).refusal;
            let since = refusal.as_ref().map_or_else(SystemTime::now, |earlier| earlier.since);
            *refusal = Some(Refusal { source: self.name.clone(), error: error.clone(), since });
            environment.event_bus.record(ChangeKind::SettingsRefused(error));
            drop(stack);
            environment.event_bus.deliver();
        }
    }

    /// Stores the keys that were not read as settings, for the report, and logs the new ones.
    #[cfg(feature = "config")]
    pub(crate) fn set_ignored(&self, ignored: &[crate::settings::Ignored]) {
        let mut stack = self.registry.environment.settings.lock();
        let before = std::mem::replace(&mut stack.source_mut(self.position).ignored, ignored.into());
        drop(stack);
        let before: std::collections::BTreeSet<_> = before.iter().collect();
        for key in ignored.iter().filter(|key| !before.contains(key)) {
            let likely = key.likely.as_ref().map(tracing::field::debug);
            tracing::warn!(source = ?self.name, key = ?key.key, reason = key.reason, likely, "a key has no effect");
        }
    }

    /// Declares that this source spells names as environment variables do, such as `USER_SERVICE`.
    #[cfg(feature = "config")]
    pub(crate) fn use_variable_names(&self) {
        self.registry.environment.settings.lock().source_mut(self.position).has_variable_names = true;
    }

    fn update(&self, next: impl FnOnce(&Settings) -> Result<Settings, SettingsError>) -> Result<(), SettingsError> {
        let environment = &self.registry.environment;
        let mut stack = environment.settings.lock();
        let mut changes = next(stack.settings(self.position))
            .and_then(|settings| stack.replace(self.position, settings))
            .map_err(|error| error.at(&self.name))?;
        let (states, pools) = (self.registry.states(), environment.pools.all());
        self.registry.review.lock().explain_changes(&stack, &targets(&states, &pools), &mut changes);
        for change in changes {
            environment.event_bus.record(ChangeKind::Setting(change));
        }
        for state in &states {
            state.retune(&stack);
        }
        for pool in &pools {
            pool.retune(&stack);
        }
        drop(stack);
        pools.iter().for_each(ThreadPool::resize);
        environment.event_bus.deliver();
        Ok(())
    }
}

impl Registry {
    /// Lists the sources whose latest update was refused, and the settings and keys that have no effect, with reasons.
    ///
    /// It also logs each setting without effect that has not been logged yet. If you apply settings from code before
    /// you build your layers, call this once the layers are built.
    ///
    /// ```
    /// use tower_hystrix::settings::{Scope, Setting};
    ///
    /// let registry = tower_hystrix::Registry::new();
    /// let _users = registry.command("users");
    /// registry.source("operator").set(Scope::command("usres"), Setting::BreakerForceOpen, true)?;
    ///
    /// let reason = registry.settings_report().no_effect[0].reason.to_string();
    /// assert_eq!(reason, r#"nothing has this name yet; did you mean "users"?"#);
    /// # Ok::<_, tower_hystrix::settings::SettingsError>(())
    /// ```
    #[allow(clippy::must_use_candidate)]
    pub fn settings_report(&self) -> SettingsReport {
        // A copy, so that a call that creates a command does not wait for the report.
        let stack = self.environment.settings.lock().clone();
        let (states, pools) = (self.states(), self.environment.pools.all());
        let (report, unlogged) = self.review.lock().report(&stack, &targets(&states, &pools));
        for value in unlogged {
            value.reason.log(&value.source, &value.scope, value.setting, &value.value);
        }
        report
    }
}

fn targets<'a>(states: &'a [Arc<State>], pools: &'a [ThreadPool]) -> Vec<Target<'a>> {
    let commands = states.iter().map(|state| Target::new(Scope::Command(state.name().clone()), &state.tuning));
    commands.chain(pools.iter().map(|pool| Target::new(Scope::pool(pool.name()), pool.tuning()))).collect()
}
