//! Admits subscribers, and turns snapshots into their server-sent events.
//!
//! A snapshot is taken only when a connection is ready for more data, so a subscriber that stops reading causes no
//! further work.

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

#[derive(Clone, Debug)]
pub(super) struct Subscribers {
    registry: Registry,
    pub(super) period: Duration,
    pub(super) limit: usize,
    shared: Arc<SubscriberState>,
}

#[derive(Debug, Default)]
struct SubscriberState {
    connected: AtomicUsize,
    closed: SetOnce<()>,
}

/// Counts as one subscriber until it is dropped.
struct SubscriberGuard(Arc<SubscriberState>);

impl SubscriberGuard {
    async fn until_closed(self) {
        self.0.closed.wait().await;
    }
}

impl Drop for SubscriberGuard {
    fn drop(&mut self) {
        self.0.connected.fetch_sub(1, Relaxed);
    }
}

impl Subscribers {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), period: Duration::from_secs(1), limit: 32, shared: Arc::default() }
    }

    pub(super) fn count(&self) -> usize {
        self.shared.connected.load(Relaxed)
    }

    pub(super) fn close(&self) {
        // This fails only if it is closed already.
        let _ = self.shared.closed.set(());
    }

    /// Responds with an event stream that calls `render` at once, and then once in each period.
    pub(super) fn subscribe(&self, render: impl FnMut(&Registry) -> Vec<u8> + Send + 'static) -> Response {
        if self.shared.closed.initialized() {
            return (StatusCode::SERVICE_UNAVAILABLE, "the dashboard has been closed\n").into_response();
        }
        let admit = |connected| (connected < self.limit).then_some(connected + 1);
        if self.shared.connected.fetch_update(Relaxed, Relaxed, admit).is_err() {
            let reason = format!("the dashboard is at its limit of {} subscribers\n", self.limit);
            return (StatusCode::SERVICE_UNAVAILABLE, reason).into_response();
        }
        let closed = SubscriberGuard(self.shared.clone()).until_closed();
        let events = self.registry.clone().read_every(self.period, render).take_until(closed);
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream;charset=UTF-8"),
            (header::CACHE_CONTROL, "no-store, no-transform"),
            // Without this header, nginx holds the events back until its buffer is full.
            (HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
    }
}

/// Appends one server-sent event. JSON escapes line breaks, so a name cannot end the event early.
pub(super) fn push_event(events: &mut Vec<u8>, record: &impl Serialize) {
    events.extend_from_slice(b"data: ");
    serde_json::to_writer(&mut *events, record).expect("a record has only strings for keys");
    events.extend_from_slice(b"\n\n");
}
