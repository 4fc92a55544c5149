//! Defines each exported metric once, for all exporters.

#[cfg(any(feature = "metrics", feature = "opentelemetry"))]
mod delta;
#[cfg(feature = "metrics")]
pub mod metrics_facade;
#[cfg(feature = "opentelemetry")]
pub mod opentelemetry;
#[cfg(feature = "prometheus")]
pub mod prometheus;
mod table;

pub(crate) use self::table::METRICS;
use crate::metrics::{CommandSnapshot, PoolSnapshot, Snapshot};

pub(crate) struct Metric {
    /// The name in OpenTelemetry's form. For Prometheus, dots become underscores, and the unit and `_total` are
    /// added.
    pub(crate) name: &'static str,
    /// The unit in UCUM notation, which OpenTelemetry requires.
    pub(crate) unit: &'static str,
    pub(crate) help: &'static str,
    pub(crate) kind: MetricKind,
}

const SECONDS: &str = "s";

/// A metric's type, with the function that reads its series from a snapshot.
#[derive(Clone, Copy)]
pub(crate) enum MetricKind {
    Counter(Read<u64>),
    Gauge(Read<u64>),
    /// Holds the buckets' upper bounds. They are the same in every process, so that histograms of several instances
    /// can be added.
    Histogram(&'static [f64], Read<Observations>),
}

pub(crate) type Read<T> = fn(&Snapshot) -> Series<'_, T>;
pub(crate) type Series<'a, T> = Vec<(Labels<'a>, T)>;
/// The labels of one series. The first label is the name of the command or pool.
pub(crate) type Labels<'a> = Vec<(&'static str, &'a str)>;

/// Everything that a histogram has recorded since its command or pool was created.
pub(crate) struct Observations {
    /// Each value with its count, in ascending order of value.
    pub(crate) values: Vec<(f64, u64)>,
    #[cfg_attr(
        not(feature = "prometheus"),
        expect(dead_code, reason = "the other libraries add the values up themselves")
    )]
    pub(crate) sum: f64,
}

impl Metric {
    #[cfg(any(feature = "metrics", feature = "prometheus"))]
    pub(crate) fn is_in_seconds(&self) -> bool {
        self.unit == SECONDS
    }
}

fn labels_of(command: &CommandSnapshot) -> Labels<'_> {
    let group = command.group.as_deref().map(|group| ("group", group));
    [("command", &*command.name)].into_iter().chain(group).collect()
}

/// Returns a series for each command for which `read` gives a value.
fn per_command<T>(snapshot: &Snapshot, read: impl Fn(&CommandSnapshot) -> Option<T>) -> Series<'_, T> {
    snapshot.commands.iter().filter_map(|command| Some((labels_of(command), read(command)?))).collect()
}

/// Returns a series for each command and each of `kinds`. The kind's name is the value of `label`.
fn per_command_and<'a, K: Copy>(
    snapshot: &'a Snapshot,
    label: &'static str,
    kinds: &[K],
    read: impl Fn(&CommandSnapshot, K) -> (&'static str, u64),
) -> Series<'a, u64> {
    let mut series = Vec::with_capacity(snapshot.commands.len() * kinds.len());
    for command in &snapshot.commands {
        for &kind in kinds {
            let (mut labels, (name, count)) = (labels_of(command), read(command, kind));
            labels.push((label, name));
            series.push((labels, count));
        }
    }
    series
}

fn per_pool<T>(snapshot: &Snapshot, read: impl Fn(&PoolSnapshot) -> T) -> Series<'_, T> {
    snapshot.pools.iter().map(|pool| (vec![("pool", &*pool.name)], read(pool))).collect()
}
