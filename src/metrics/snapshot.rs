use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::{Advice, Callers, Counts, Health, Histogram, Latency, LatestError, Opening};
use crate::settings::{InForce, Setting, Value};

/// Every command and pool of a registry at one moment, each sorted by name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The commands.
    pub commands: Vec<CommandSnapshot>,
    /// The thread pools.
    pub pools: Vec<PoolSnapshot>,
}

impl Snapshot {
    /// Returns the command with this name.
    #[must_use]
    pub fn command(&self, name: &str) -> Option<&CommandSnapshot> {
        self.commands.iter().find(|command| &*command.name == name)
    }

    /// Returns the pool with this name.
    #[must_use]
    pub fn pool(&self, name: &str) -> Option<&PoolSnapshot> {
        self.pools.iter().find(|pool| &*pool.name == name)
    }
}

/// Whether a circuit admits calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CircuitState {
    /// Calls go through.
    #[default]
    Closed,
    /// Calls are rejected until it is time for a probe.
    Open,
    /// Probes go through, and other calls are rejected.
    HalfOpen,
    /// Calls are rejected until the force is lifted.
    ForcedOpen,
    /// Calls go through until the force is lifted.
    ForcedClosed,
}

impl CircuitState {
    /// Every state.
    pub const ALL: &[Self] = &[Self::Closed, Self::Open, Self::HalfOpen, Self::ForcedOpen, Self::ForcedClosed];

    /// Returns the name in snake case, as it appears in logs and labels.
    #[must_use]
    pub fn name(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
            Self::ForcedOpen => "forced_open",
            Self::ForcedClosed => "forced_closed",
        }
    }

    /// Returns whether ordinary calls are rejected. That includes the half-open state.
    ///
    /// For a readiness check, compare with [`Open`](Self::Open) instead. A half-open circuit can close only if it
    /// gets a call.
    #[must_use]
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::HalfOpen | Self::ForcedOpen)
    }
}

impl fmt::Display for CircuitState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One command at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CommandSnapshot {
    /// The command's name.
    pub name: Arc<str>,
    /// Its group, if it has one.
    pub group: Option<Arc<str>>,
    /// The state of the circuit. A command with no breaker is always closed, since every call goes through.
    pub circuit: CircuitState,
    /// If the circuit was forced or tripped but the command has no breaker, the state that was asked for.
    pub circuit_without_effect: Option<CircuitState>,
    /// While the circuit is open or half open, why it opened. Failed probes do not change this.
    pub opening: Option<Opening>,
    /// The latest failure or timeout, however long ago.
    pub latest_error: Option<LatestError>,
    /// While the circuit is open, the time until a probe is admitted.
    pub next_probe_in: Option<Duration>,
    /// The counts from which the breaker decides.
    pub health: Health,
    /// Calls that have begun and not ended, bodies included.
    pub in_flight: u64,
    /// The calls in flight that are open streams, meaning responses whose body has not ended.
    pub streams: u64,
    /// The most calls that were in flight at once during the window.
    pub peak_in_flight: u64,
    /// The most calls that were in flight at once during the last minute. Use this if you read less often than once a
    /// window.
    pub minute_peak_in_flight: u64,
    /// Permits of the command's semaphore that are taken.
    pub permits: u64,
    /// Calls that wait for a permit.
    pub waiting: u64,
    /// The p99 of how long calls in the window waited to be polled, including calls that were shed. Only a server's
    /// limit measures this, and only while its handlers are costly.
    pub poll_wait: Option<Duration>,
    /// The concurrency limit in force, fixed or adaptive, if there is one.
    pub limit: Option<u64>,
    /// How far back the rolling figures look.
    pub window: Duration,
    /// Counts in the window.
    pub rolling: Counts,
    /// Counts since the command was created.
    pub lifetime: Counts,
    /// What callers received in the window. Each caller counts once, however many attempts its call took.
    pub callers: Callers,
    /// What callers received since the command was created.
    pub lifetime_callers: Callers,
    /// The shortest and the longest timeout that fired in the window. `None` if no call timed out, or if any was
    /// ended by something other than the command's own timeout, such as a caller's deadline.
    pub timed_out_after: Option<RangeInclusive<Duration>>,
    /// The longest that a caller in the window waited before it left or its deadline came.
    #[cfg_attr(not(feature = "dashboard"), expect(dead_code, reason = "only the dashboard reads it"))]
    pub(crate) gave_up_after: Option<Duration>,
    /// Latency in the window, of the calls that reached the service and were not cancelled.
    pub latency: Latency,
    /// Latency since the command was created.
    pub lifetime_latency: Latency,
    /// Latency since the command was created, without the calls that failed or timed out.
    #[cfg_attr(not(feature = "dashboard"), expect(dead_code, reason = "only the dashboard reads it"))]
    pub(crate) answer_latency: Latency,
    /// A suggested timeout and limit once there have been 100 answers, and any warnings about the timeout.
    pub advice: Vec<Advice>,
    /// Sizes of a collapser's batches in the window.
    pub batch_sizes: Histogram,
    /// Sizes of a collapser's batches since the command was created.
    pub lifetime_batch_sizes: Histogram,
    /// The settings of the command and of the layers built on it.
    pub settings: Vec<InForce>,
}

impl CommandSnapshot {
    /// Returns the value of a setting, or `None` if the command does not have that setting's layer.
    #[must_use]
    pub fn setting(&self, setting: Setting) -> Option<&Value> {
        self.settings.iter().find(|in_force| in_force.setting == setting).map(|in_force| &in_force.value)
    }

    /// Returns whether a [`Collapser`](crate::Collapser) is built on this command.
    #[must_use]
    pub fn is_collapser(&self) -> bool {
        self.setting(Setting::CollapserEnabled).is_some()
    }

    /// Returns the name of the pool that the command's calls run on, if any.
    #[must_use]
    pub fn thread_pool(&self) -> Option<&str> {
        match (self.setting(Setting::ThreadPoolEnabled)?, self.setting(Setting::ThreadPoolName)?) {
            (Value::Flag(false), _) => None,
            (_, Value::Name(name)) => Some(name),
            _ => Some(self.group.as_ref().unwrap_or(&self.name)),
        }
    }
}

/// What became of the jobs given to a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolCounts {
    /// Jobs that got a thread.
    pub started: u64,
    /// Jobs that gave their thread back.
    pub completed: u64,
    /// Jobs turned away because the pool was full.
    pub rejected: u64,
}

/// One thread pool at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolSnapshot {
    /// The pool's name.
    pub name: Arc<str>,
    /// Threads that exist now.
    pub threads: u64,
    /// The most threads that ever existed at once.
    pub peak_threads: u64,
    /// The most threads allowed.
    pub max_threads: u64,
    /// Jobs that hold a thread.
    pub active: u64,
    /// Active jobs whose caller has left.
    pub abandoned: u64,
    /// Jobs that wait for a thread.
    pub queued: u64,
    /// The most jobs allowed to wait.
    pub max_queued: u64,
    /// How far back the rolling figures look.
    pub window: Duration,
    /// Counts in the window.
    pub rolling: PoolCounts,
    /// Counts since the pool was created.
    pub lifetime: PoolCounts,
    /// How long jobs in the window waited for a thread.
    pub queue_time: Latency,
    /// How long jobs have waited for a thread since the pool was created.
    pub lifetime_queue_time: Latency,
    /// How long jobs in the window held their thread.
    pub run_time: Latency,
    /// How long jobs have held their thread since the pool was created.
    pub lifetime_run_time: Latency,
    /// The pool's settings.
    pub settings: Vec<InForce>,
}
