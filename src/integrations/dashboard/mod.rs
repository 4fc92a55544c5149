//! A live page that shows which dependency is sick and why, and the stream that Hystrix's own tools read.
//!
//! ```
//! use axum::Router;
//! use tower_hystrix::Registry;
//! use tower_hystrix::dashboard::Dashboard;
//!
//! let registry = Registry::new();
//! let dashboard = Dashboard::new(&registry).title("storefront");
//! let app: Router = Router::new()
//!     .nest_service("/hystrix", dashboard.router())
//!     .route("/hystrix.stream", dashboard.stream());
//! ```
//!
//! The page and the stream are read-only and open no port of their own. They show names and settings to anyone who
//! can reach them, so put them behind your own authentication or on an internal port.
//!
//! **Defaults.** An update is sent every second, to at most 32 subscribers. Further subscribers get a 503.
//!
//! **Reports.** The page shows each command's circuit, outcomes, latency and settings, each thread pool, and a
//! timeline of changes.
//!
//! **Shutdown.** A graceful shutdown waits for every response to end, and these streams never do. Call
//! [`Dashboard::close`] when the shutdown begins.

mod assets;
mod frame;
mod hystrix;
mod recent_changes;
mod rows;
mod subscribers;

use std::future;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::http::Uri;
use axum::routing::{MethodRouter, get};

use self::frame::FrameEncoder;
use self::subscribers::Subscribers;
use crate::command::registry::Registry;

/// The page and the event stream of one registry. See the [module](self).
///
/// Set its options before you take the [`router`](Self::router) or the [`stream`](Self::stream).
#[derive(Clone, Debug)]
pub struct Dashboard {
    title: Option<Arc<str>>,
    subscribers: Subscribers,
}

impl Dashboard {
    /// Creates a dashboard for this registry.
    #[must_use]
    pub fn new(registry: &Registry) -> Self {
        Self { title: None, subscribers: Subscribers::new(registry) }
    }

    /// Sets the page's heading, such as the name of the service or the instance.
    #[must_use]
    pub fn title(self, title: &str) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Sets the time between updates. The default is one second. The page's charts cover sixty updates.
    ///
    /// # Panics
    ///
    /// If `period` is under a millisecond or over an hour.
    #[must_use]
    #[track_caller]
    pub fn period(mut self, period: Duration) -> Self {
        let allowed = Duration::from_millis(1)..=Duration::from_hours(1);
        assert!(allowed.contains(&period), "a dashboard's `period` must be from 1 ms to an hour, but is {period:?}");
        self.subscribers.period = period;
        self
    }

    /// Sets how many pages and readers of the stream may be connected at once, in total. The default is 32.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[must_use]
    #[track_caller]
    pub fn max_subscribers(mut self, limit: usize) -> Self {
        assert!(limit > 0, "a dashboard's `max_subscribers` must be above zero");
        self.subscribers.limit = limit;
        self
    }

    /// Returns a router that serves the page, which you can mount at any path.
    ///
    /// The page loads its script, style and data from its own URL with a query string, so it also works behind a
    /// proxy that rewrites paths. [`Router::nest_service`] serves that URL with or without a trailing slash, and
    /// [`Router::nest`] only without.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let Self { title, subscribers } = self.clone();
        let page = move |uri: Uri| {
            future::ready(match uri.query() {
                Some("events") => {
                    let mut encoder = FrameEncoder::new(title, subscribers.period);
                    subscribers.subscribe(move |registry| encoder.next(registry))
                }
                query => assets::respond(query),
            })
        };
        Router::new().route("/", get(page))
    }

    /// Returns a route for the server-sent events that Hystrix served at `/hystrix.stream`, which Hystrix's dashboard
    /// and Turbine read.
    pub fn stream<S: Clone + Send + Sync + 'static>(&self) -> MethodRouter<S> {
        let subscribers = self.subscribers.clone();
        get(move || future::ready(subscribers.subscribe(|registry| hystrix::events(&registry.snapshot()))))
    }

    /// Returns how many pages and readers of the stream are connected.
    #[must_use]
    pub fn subscribers(&self) -> usize {
        self.subscribers.count()
    }

    /// Ends every stream and refuses new ones, so that a graceful shutdown can finish.
    pub fn close(&self) {
        self.subscribers.close();
    }
}

fn unix_millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
