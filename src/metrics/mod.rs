//! Snapshots and events, through which you read what a command's layers have counted.
//!
//! ```
//! # use std::time::Duration;
//! # use futures::StreamExt;
//! # use tower_hystrix::{Outcome, Registry};
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let registry = Registry::new();
//! let users = registry.command("users");
//!
//! let now = users.snapshot();
//! println!("{} timeouts, p99 {:?}", now.rolling[Outcome::Timeout], now.latency.percentile(99.0));
//!
//! let mut snapshots = registry.snapshots(Duration::from_secs(1));
//! for command in snapshots.next().await.unwrap().commands {
//!     println!("{}: {}% errors", command.name, command.health.error_percent());
//! }
//! # }
//! ```
//!
//! **Defaults.** Rolling figures cover `metrics.window`, which is 10 s. The window moves in steps: a twentieth of its
//! length for counts, and a quarter for latencies. Percentiles are accurate to 2% from 1 µs to 18 minutes.
//!
//! **Reports.** A [`Snapshot`] has the figures of every command and pool at one moment. [`Events`] is a stream of
//! outcomes, actions and changes as they happen.

mod advice;
mod callers;
mod counters;
mod counts;
mod distribution;
mod event;
mod event_bus;
mod histogram;
mod latest_error;
mod meter;
mod opening;
mod peak;
mod snapshot;
mod timeline;
mod timeouts;
mod window;

pub use self::advice::Advice;
pub(crate) use self::advice::rounded_up;
pub use self::callers::{Callers, Received};
pub(crate) use self::counters::Counters;
pub use self::counts::{Counts, Health};
pub(crate) use self::distribution::Distribution;
pub use self::event::{Change, ChangeKind, Event};
pub(crate) use self::event_bus::EventBus;
pub use self::event_bus::Events;
pub use self::histogram::{Histogram, Latency};
pub use self::latest_error::LatestError;
pub(crate) use self::latest_error::{ErrorLine, causes};
pub(crate) use self::meter::{Meter, Sample};
pub use self::opening::{Opening, Rule};
pub use self::snapshot::{CircuitState, CommandSnapshot, PoolCounts, PoolSnapshot, Snapshot};
pub(crate) use self::timeline::Timeline;
pub use crate::command::registry::Snapshots;
