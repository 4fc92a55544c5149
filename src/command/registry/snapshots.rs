use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use sync_wrapper::SyncWrapper;
use tokio::task::spawn_blocking;
use tokio::time::{self, Interval, MissedTickBehavior};

use super::Registry;
use crate::metrics::Snapshot;
use crate::runtime::clock;

/// A larger registry is read on a blocking thread, so that no call waits for the snapshot. A smaller one is read on
/// the reader's task, which works even while stuck calls hold every blocking thread.
const MAX_INLINE_COMMANDS: usize = 32;

/// An endless [`Stream`] of [`Snapshot`]s. See [`Registry::snapshots`].
#[must_use = "streams do nothing unless polled"]
pub struct Snapshots(SyncWrapper<BoxStream<'static, Snapshot>>);

impl Snapshots {
    #[track_caller]
    pub(super) fn new(registry: Registry, period: Duration) -> Self {
        assert!(!period.is_zero(), "the `period` of snapshots must be above zero");
        Self(SyncWrapper::new(registry.read_every(period, Registry::snapshot).fuse().boxed()))
    }
}

impl Stream for Snapshots {
    type Item = Snapshot;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Snapshot>> {
        self.0.get_mut().poll_next_unpin(cx)
    }
}

impl fmt::Debug for Snapshots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshots").finish_non_exhaustive()
    }
}

impl Registry {
    /// Yields the result of `read` at once, and then every `period`, until the runtime shuts down.
    pub(crate) fn read_every<T, F>(self, period: Duration, read: F) -> impl Stream<Item = T> + Send
    where
        T: Send + 'static,
        F: FnMut(&Self) -> T + Send + 'static,
    {
        let period = Duration::from_nanos(clock::nanos(period));
        // The interval is made on the first poll, because it needs a runtime.
        stream::unfold((self, read, None::<Interval>), move |(registry, mut read, mut interval)| async move {
            if let Some(interval) = &mut interval {
                interval.tick().await;
            } else {
                let interval = interval.insert(time::interval_at(time::Instant::now() + period, period));
                interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
            }
            let is_small = registry.commands.lock().len() <= MAX_INLINE_COMMANDS;
            let step = move || (read(&registry), (registry, read, interval));
            if is_small { Some(step()) } else { spawn_blocking(step).await.ok() }
        })
    }

    /// The timeline, with the start and the probes of each outage.
    #[cfg(feature = "dashboard")]
    pub(crate) fn timeline_copy(&self) -> crate::metrics::Timeline {
        self.environment.event_bus.timeline_copy()
    }
}
