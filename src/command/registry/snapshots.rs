use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::Stream;
use tokio::time::{self, Interval, MissedTickBehavior};

use super::Registry;
use crate::metrics::Snapshot;
use crate::runtime::clock;

/// An endless [`Stream`] of [`Snapshot`]s. See [`Registry::snapshots`].
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct Snapshots {
    registry: Registry,
    period: Duration,
    /// Made on the first poll, because it needs a runtime.
    interval: Option<Interval>,
}

impl Snapshots {
    #[track_caller]
    pub(super) fn new(registry: Registry, period: Duration) -> Self {
        assert!(!period.is_zero(), "the `period` of snapshots must be above zero");
        Self { registry, period: Duration::from_nanos(clock::nanos(period)), interval: None }
    }
}

impl Stream for Snapshots {
    type Item = Snapshot;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Snapshot>> {
        if let Some(interval) = &mut self.interval {
            ready!(interval.poll_tick(cx));
        } else {
            let mut interval = time::interval_at(time::Instant::now() + self.period, self.period);
            interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
            self.interval = Some(interval);
        }
        Poll::Ready(Some(self.registry.snapshot()))
    }
}
