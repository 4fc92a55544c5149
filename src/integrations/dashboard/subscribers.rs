//! Admits subscribers, and turns snapshots into their server-sent events.
//!
//! A snapshot is taken only when a connection has room for it, so one that is not read costs nothing more.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::Serialize;
use tokio::sync::SetOnce;

use crate::command::registry::Registry;
use crate::metrics::Snapshot;

#[derive(Clone, Debug)]
pub(super) struct Subscribers {
    pub(super) registry: Registry,
    pub(super) period: Duration,
    pub(super) limit: usize,
    room: Arc<Room>,
}

#[derive(Debug, Default)]
struct Room {
    taken: AtomicUsize,
    closed: SetOnce<()>,
}

struct Seat(Arc<Room>);

impl Seat {
    async fn until_closed(self) {
        self.0.closed.wait().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Relaxed);
    }
}

impl Subscribers {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), period: Duration::from_secs(1), limit: 32, room: Arc::default() }
    }

    pub(super) fn count(&self) -> usize {
        self.room.taken.load(Relaxed)
    }

    pub(super) fn close(&self) {
        // This fails only if it is closed already.
        let _ = self.room.closed.set(());
    }

    /// A stream of what `render` makes of each snapshot, the first at once.
    pub(super) fn subscribe(&self, mut render: impl FnMut(&Snapshot) -> Vec<u8> + Send + 'static) -> Response {
        if self.room.closed.initialized() {
            return (StatusCode::SERVICE_UNAVAILABLE, "the dashboard has been closed\n").into_response();
        }
        if self.room.taken.fetch_update(Relaxed, Relaxed, |taken| (taken < self.limit).then_some(taken + 1)).is_err() {
            let reason = format!("the dashboard is at its limit of {} subscribers\n", self.limit);
            return (StatusCode::SERVICE_UNAVAILABLE, reason).into_response();
        }
        let snapshots = self.registry.snapshots(self.period).take_until(Seat(self.room.clone()).until_closed());
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream;charset=UTF-8"),
            (header::CACHE_CONTROL, "no-store, no-transform"),
            // Or nginx holds the events back until its buffer is full.
            (HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        let events = snapshots.map(move |snapshot| Ok::<_, Infallible>(render(&snapshot)));
        (headers, Body::from_stream(events)).into_response()
    }
}

/// Appends one event. JSON escapes line breaks, so no name can end it early.
pub(super) fn push_event(events: &mut Vec<u8>, record: &impl Serialize) {
    events.extend_from_slice(b"data: ");
    serde_json::to_writer(&mut *events, record).expect("a record has only strings for keys");
    events.extend_from_slice(b"\n\n");
}
