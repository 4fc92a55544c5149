//! Commands for HTTP servers and clients. Their layers mount directly on axum, hyper and tower-http.
//!
//! ```
//! # #[cfg(feature = "axum")] {
//! use std::time::Duration;
//! use axum::{Router, routing::get};
//! use tower_hystrix::{Registry, StandardLayer};
//!
//! let search = Registry::new().http_server("search");
//! let guard = StandardLayer::new(&search, 64, Duration::from_secs(1)).fallback(|_| async { Ok("no results") });
//! let app: Router = Router::new().route("/search", get(|| async { "results" }).layer(guard));
//! # }
//! ```
//!
//! **Defaults.** A 5xx response is a failure, and a 4xx response is a bad request. On a client, a 429 is a failure too.
//! A body that the service cuts short is a failure. The caller gets all of these responses unchanged, unless a fallback
//! answers.
//!
//! **Rejections.** A server answers 504 for a timeout, 503 for a full limit or an open circuit, and 429 for a rate
//! limit. It adds `Retry-After` if the wait is known. A client returns an [`Error`](crate::Error).
//!
//! **Bodies.** A call is counted when its [`Body`] ends. Permits, timeouts, latency and fallbacks cover only the time
//! until the response's head. A client's timeout also ends a body that [stalls](crate::TimeoutLayer::body_idle).

mod body;
mod body_judge;
mod cache;
#[cfg(feature = "axum")]
mod call_error;
mod chain;
mod client;
mod dialect;
pub(super) mod keys;
pub(crate) mod plain;
mod reject;
pub(crate) mod replay;
mod reply;
#[cfg(feature = "axum")]
pub(super) mod routes;
mod server;
mod status;
mod stream;
mod upload;

use http::Response;

pub use self::body::Body;
pub(crate) use self::body::Payload;
pub(crate) use self::body_judge::BodyJudge;
pub use self::body_judge::BodyTimeout;
pub use self::cache::by_url;
pub(crate) use self::cache::host;
pub use self::client::Client;
#[cfg(feature = "tonic")]
pub(crate) use self::dialect::ReadWhole;
pub(crate) use self::dialect::{Dialect, HasDialect, Reply, Side};
pub use self::replay::FailedStatus;
pub use self::reply::FromHead;
pub use self::server::Server;
pub use self::status::Http;
#[cfg(feature = "tonic")]
pub(crate) use self::status::judge_status;
pub(crate) use self::status::retry_after;
use crate::command::Command;
use crate::command::registry::Registry;
use crate::outcome::Verdict;

/// The protocol of [`Registry::http_server`].
pub type HttpServer = Server<Http>;

/// The protocol of [`Registry::http_client`].
pub type HttpClient = Client<Http>;

impl Registry {
    /// The command of this name, for routes that answer HTTP requests. See the [module](crate::http).
    #[must_use]
    pub fn http_server(&self, name: &str) -> Command<HttpServer> {
        self.command_for(name)
    }

    /// The command of this name, for a client that sends HTTP requests. See the [module](crate::http).
    #[must_use]
    pub fn http_client(&self, name: &str) -> Command<HttpClient> {
        self.command_for(name)
    }
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate)]
impl<P: HasDialect<Dialect = Http>> Command<P> {
    /// Classifies HTTP responses by their status and headers. See [Classifiers](Self#classifiers).
    #[track_caller]
    pub fn classify_responses<V: Into<Option<Verdict>>>(
        self,
        classify: impl Fn(&Response<Body>) -> V + Send + Sync + 'static,
    ) -> Self {
        if self.claim_closure::<Http, _>("classify_responses", &classify) {
            let classify: status::Classifier = Box::new(move |response| classify(response).into());
            self.state.rules.answers.set::<Http>(classify);
        }
        self
    }
}
