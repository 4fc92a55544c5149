//! The one definition of each exported metric, which every exporter reads.

#[cfg(any(feature = "metrics", feature = "opentelemetry"))]
mod growth;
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
    /// In OpenTelemetry's form. Prometheus has underscores for the dots, and adds the unit and `_total`.
    pub(crate) name: &'static str,
    /// In UCUM, as OpenTelemetry wants it.
    pub(crate) unit: &'static str,
    pub(crate) help: &'static str,
    pub(crate) kind: Kind,
}

const SECONDS: &str = "s";

/// What a metric is, and how to read its series from a snapshot.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Counter(Read<u64>),
    Gauge(Read<u64>),
    /// The upper bounds of the buckets are the same in every process, so that instances add up.
    Histogram(&'static [f64], Read<Seen>),
}

pub(crate) type Read<T> = fn(&Snapshot) -> Series<'_, T>;
pub(crate) type Series<'a, T> = Vec<(Labels<'a>, T)>;
/// The first is the name of the command or pool.
pub(crate) type Labels<'a> = Vec<(&'static str, &'a str)>;

/// All that a histogram has seen since its command or pool was created.
pub(crate) struct Seen {
    /// Each value, in rising order, and how often.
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

/// A series for each command that has a value.
fn per_command<T>(snapshot: &Snapshot, read: impl Fn(&CommandSnapshot) -> Option<T>) -> Series<'_, T> {
    snapshot.commands.iter().filter_map(|command| Some((labels_of(command), read(command)?))).collect()
}

/// A series for each command and each of `kinds`, which `label` tells apart.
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
