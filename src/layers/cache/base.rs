//! The arguments that both cache layers take.

use super::single_flight::CacheConfig;
use crate::command::Command;
use crate::protocol::Audience;
use crate::settings::{Arg, Setting};

/// The names that one kind of cache has for the settings of both.
pub(super) struct Settings {
    pub(super) enabled: Setting,
    pub(super) capacity: Setting,
    pub(super) max_body: Setting,
}

#[derive(Clone)]
pub(super) struct Base<F, P> {
    pub(super) command: Command<P>,
    pub(super) audience: Audience,
    key: F,
    settings: &'static Settings,
    capacity: Arg,
    max_body: Arg,
}

impl<F, P> Base<F, P> {
    pub(super) fn new(command: &Command<P>, key: F, audience: Audience, settings: &'static Settings) -> Self {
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

    /// `None` if the request is to pass through.
    #[inline]
    pub(super) fn key<Request, K>(&self, request: &Request) -> Option<K>
    where
        F: Fn(&Request) -> Option<K>,
    {
        self.command.state.is(self.settings.enabled).then(|| (self.key)(request)).flatten()
    }

    /// The settings as they are now, with those of only one kind of cache switched off.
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
