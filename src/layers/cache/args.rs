//! The arguments that both cache layers take.

use super::single_flight::CacheConfig;
use crate::command::Command;
use crate::protocol::Audience;
use crate::settings::{Arg, Setting};

/// Both caches have these settings, each under names of its own.
pub(super) struct SettingNames {
    pub(super) enabled: Setting,
    pub(super) capacity: Setting,
    pub(super) max_body: Setting,
}

#[derive(Clone)]
pub(super) struct CommonArgs<F, P> {
    pub(super) command: Command<P>,
    pub(super) audience: Audience,
    key: F,
    settings: &'static SettingNames,
    capacity: Arg,
    max_body: Arg,
}

impl<F, P> CommonArgs<F, P> {
    pub(super) fn new(command: &Command<P>, key: F, audience: Audience, settings: &'static SettingNames) -> Self {
        let command = command.mount(settings.enabled);
        Self { command, audience, key, settings, capacity: Arg::NONE, max_body: Arg::NONE }
    }

    #[track_caller]
    pub(super) fn set_capacity(&mut self, entries: usize) {
        self.capacity = self.command.arg(self.settings.capacity, entries);
    }

    #[track_caller]
    pub(super) fn set_max_body(&mut self, bytes: usize) {
        self.max_body = self.command.arg(self.settings.max_body, bytes);
    }

    /// The request's key. `None` if it has none or the cache is disabled, and it then bypasses the cache.
    #[inline]
    pub(super) fn key<Request, K>(&self, request: &Request) -> Option<K>
    where
        F: Fn(&Request) -> Option<K>,
    {
        self.command.state.is(self.settings.enabled).then(|| (self.key)(request)).flatten()
    }

    /// The current settings. Those that only one of the caches has are off, for that cache to fill in.
    pub(super) fn config(&self) -> CacheConfig {
        let tuning = &self.command.state.tuning;
        CacheConfig {
            capacity: tuning.get(self.settings.capacity, self.capacity),
            max_body: tuning.get(self.settings.max_body, self.max_body),
            max_bytes: u64::MAX,
            stale_on_error: 0,
            keep_failures: false,
            weigh: None,
        }
    }
}
