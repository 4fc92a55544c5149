//! Puts the layers of an [`http_client`](crate::Registry::http_client) command around reqwest's client.
//!
//! ```
//! use std::time::Duration;
//! use tower::Layer;
//! use tower_hystrix::reqwest_client::{ReqwestLayer, ReqwestMiddleware};
//! use tower_hystrix::{Registry, RetryLayer, StandardLayer};
//!
//! let billing = Registry::new().http_client("billing");
//! let layers = (RetryLayer::new(&billing), StandardLayer::new(&billing, 32, Duration::from_secs(1)));
//!
//! // A tower service from reqwest's requests to its responses.
//! let service = ReqwestLayer::new(layers.clone()).layer(reqwest::Client::new());
//! // A client with reqwest's own methods.
//! let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new()).with(ReqwestMiddleware::new(layers)).build();
//! ```
//!
//! **Defaults.** The layers see an `http::Request<`[`Body`](crate::http::Body)`>`, so retries, caches and keys work
//! as they do for any HTTP client. The caller gets reqwest's own response, with the correct `url()`, and reqwest's
//! own error.
//!
//! **Reports.** The adapters add nothing to what the layers report.
//!
//! **Place.** Pass all of the command's layers to [`ReqwestLayer::new`] or [`ReqwestMiddleware::new`]. In a
//! middleware chain, the middleware that is added later runs once for each attempt.

mod convert;
mod middleware;
mod service;

pub use self::middleware::{NextMiddleware, ReqwestMiddleware};
pub use self::service::{HttpService, Reqwest, ReqwestLayer};
