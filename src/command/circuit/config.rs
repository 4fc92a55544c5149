use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::metrics::{Health, Rule};
use crate::runtime::backoff;
use crate::settings::{Arg, Setting, Tuning};

const SETTINGS: [Setting; 12] = [
    Setting::BreakerObserveOnly,
    Setting::BreakerMinCalls,
    Setting::BreakerErrorPercent,
    Setting::BreakerLowTraffic,
    Setting::BreakerCountWindow,
    Setting::BreakerConsecutiveFailures,
    Setting::BreakerSlowCall,
    Setting::BreakerSlowPercent,
    Setting::BreakerOpenFor,
    Setting::BreakerMaxOpenFor,
    Setting::BreakerProbes,
    Setting::BreakerProbeLease,
];

/// The arguments of one breaker layer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BreakerArgs {
    args: [Arg; SETTINGS.len()],
    /// A hash of `args`, which lets a call check with one load that its arguments are the ones in force. Never zero.
    pub(crate) fingerprint: u64,
}

impl BreakerArgs {
    pub(crate) const NONE: Self = Self { args: [Arg::NONE; SETTINGS.len()], fingerprint: 1 };

    fn index(setting: Setting) -> usize {
        SETTINGS.iter().position(|&known| known == setting).expect("an option of the breaker")
    }

    pub(crate) fn get(&self, setting: Setting) -> Arg {
        self.args[Self::index(setting)]
    }

    pub(crate) fn set(&mut self, setting: Setting, arg: Arg) {
        self.args[Self::index(setting)] = arg;
        let mut hasher = DefaultHasher::new();
        self.args.hash(&mut hasher);
        self.fingerprint = hasher.finish() | 1;
    }

    pub(crate) fn resolve(&self, tracked: Tracked, tuning: &Tuning) -> BreakerConfig {
        let get = |setting| tuning.get(setting, self.get(setting));
        let own_or = |setting, other| Some(get(setting)).filter(|own| *own > 0).unwrap_or(tuning.get(setting, other));
        BreakerConfig {
            observe_only: get(Setting::BreakerObserveOnly) != 0,
            tracked_calls: get(Setting::BreakerCountWindow).max(tuning.get(Setting::BreakerCountWindow, tracked.calls)),
            tracked_slow_call: own_or(Setting::BreakerSlowCall, tracked.slow_call),
            min_calls: get(Setting::BreakerMinCalls),
            error_percent: get(Setting::BreakerErrorPercent),
            low_traffic: get(Setting::BreakerLowTraffic) != 0,
            count_window: get(Setting::BreakerCountWindow),
            consecutive_failures: get(Setting::BreakerConsecutiveFailures),
            slow_call: get(Setting::BreakerSlowCall),
            slow_percent: get(Setting::BreakerSlowPercent),
            open_for: get(Setting::BreakerOpenFor),
            max_open_for: get(Setting::BreakerMaxOpenFor),
            probes: get(Setting::BreakerProbes),
            probe_lease: get(Setting::BreakerProbeLease),
        }
    }
}

/// The count window and slow-call threshold that any of a command's breakers needs. They are tracked for every call,
/// including calls through a breaker that does not use them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tracked {
    calls: Arg,
    slow_call: Arg,
}

impl Tracked {
    pub(crate) fn extend(&mut self, args: &BreakerArgs) {
        let [calls, slow_call] =
            [Setting::BreakerCountWindow, Setting::BreakerSlowCall].map(|setting| args.get(setting));
        if calls.given() > self.calls.given() {
            self.calls = calls;
        }
        if slow_call != Arg::NONE {
            self.slow_call = slow_call;
        }
    }
}

/// When a circuit opens and how it recovers. Durations are in nanoseconds, and zero means off.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BreakerConfig {
    pub(crate) observe_only: bool,
    pub(crate) tracked_calls: u64,
    pub(crate) tracked_slow_call: u64,
    pub(crate) min_calls: u64,
    pub(crate) error_percent: u64,
    pub(crate) low_traffic: bool,
    pub(crate) count_window: u64,
    pub(crate) consecutive_failures: u64,
    pub(crate) slow_call: u64,
    pub(crate) slow_percent: u64,
    pub(crate) open_for: u64,
    pub(crate) max_open_for: u64,
    pub(crate) probes: u64,
    pub(crate) probe_lease: u64,
}

impl BreakerConfig {
    pub(super) fn has_min_calls(&self, health: Health) -> bool {
        // `min_calls` and `count_window` can come from different levels of settings, so `min_calls` may be the larger.
        // A full window is always enough.
        health.calls >= self.min_calls || (self.count_window > 0 && health.calls >= self.count_window)
    }

    /// Returns the percentage rule whose threshold `health` has reached, if any.
    pub(super) fn threshold_reached(&self, health: Health) -> Option<Rule> {
        if health.error_percent() >= self.error_percent {
            return Some(Rule::ErrorPercent { health, percent: self.error_percent });
        }
        let (slow_call, percent) = (Duration::from_nanos(self.slow_call), self.slow_percent);
        (self.slow_call > 0 && health.slow_percent() >= percent).then_some(Rule::SlowCalls {
            health,
            slow_call,
            percent,
        })
    }

    /// Returns how long to stay open after this many failed probes in a row. `jitter` is from 0 to 1.
    ///
    /// Each failed probe doubles the time, and jitter takes off up to half. The result is never less than `open_for`.
    pub(super) fn open_time(&self, failed_probes: u32, jitter: f64) -> u64 {
        backoff::doubled(self.open_for, failed_probes, self.max_open_for, jitter).max(self.open_for)
    }
}
