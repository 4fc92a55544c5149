//! Fails or delays a share of calls on purpose, for a test or a drill.
//!
//! ```
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::Registry;
//! use tower_hystrix::settings::{Scope, Setting};
//! use tower_hystrix::testing::{FaultLayer, Mock, Reply};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let registry = Registry::new();
//! let users = registry.command("users");
//! let service = ServiceBuilder::new().layer(FaultLayer::new(&users)).service(Mock::new(Reply::ok("ada")));
//! assert!(service.clone().oneshot(7).await.is_ok());
//!
//! registry.source("drill").set(Scope::command("users"), Setting::FaultErrorPercent, 100)?;
//! assert!(service.oneshot(7).await.is_err());
//! # Ok(()) }
//! ```
//!
//! **Defaults.** Nothing is injected until an option or a `fault.*` setting asks for it. Delays and failures are
//! chosen independently, so a call can get both. A call that fails never reaches the service.
//!
//! **Reports.** Each call that is failed or delayed counts as one
//! [`Action::FaultInjected`](crate::Action::FaultInjected). An injected failure is an
//! [`Outcome::Failure`](crate::Outcome::Failure) whose source is [`InjectedFault`]. It counts against health like a
//! real failure, and HTTP and gRPC commands respond to it as they do to a real failure.
//!
//! **Place.** Innermost, so that every other layer sees the fault.

mod layer;
mod step;

use std::fmt;

pub use self::layer::FaultLayer;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`FaultLayer`].
pub type Fault<S, P = Plain> = Guarded<FaultLayer<P>, S>;

/// The source of an error that a [`FaultLayer`] made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InjectedFault;

impl fmt::Display for InjectedFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a fault was injected on purpose")
    }
}

impl std::error::Error for InjectedFault {}
