//! Answers in place of a service that could not.
//!
//! ```
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{Error, FallbackLayer, Registry};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let users = Registry::new().command("users");
//! let service = ServiceBuilder::new()
//!     .layer(FallbackLayer::new(&users, |_cause: Error| async { Ok("guest") }))
//!     .service_fn(|_id: u32| async { Err::<&str, _>("down") });
//!
//! assert_eq!(service.oneshot(7).await.unwrap(), "guest");
//! # }
//! ```
//!
//! **Defaults.** It runs for a failure, a timeout, a rejection, an open circuit, or when the service asks
//! with [`UseFallback`](crate::UseFallback), and never for a bad request. Any number may run at once.
//! If it declines, fails or is rejected, the caller gets what it would have got without it, and
//! [`Error::fallback_error`](crate::Error::fallback_error) says what went wrong.
//!
//! Inside another command's timeout or a remote caller's deadline, it gives up on the service a little early, so that
//! its own answer still arrives: by a tenth of the time that was left, and by at most 100 ms.
//!
//! On HTTP, a fallback that cannot see the request turns no `POST` or other unsafe method into a 2xx or 3xx, [unless
//! told to](FallbackLayer::answer_unsafe_methods). It does not give up early on those, or on a declared gRPC stream.
//!
//! The closure is cloned for each call, as tower's are, so keep large captures in an `Arc`.
//!
//! **Reports.** One of the `Fallback` [`Action`](crate::Action)s. The call's own outcome stands, so a
//! fallback never hides a sick service from the breaker.
//!
//! **Place.** Outside whatever it should answer for. A timeout outside it bounds the fallback too.

mod error;
mod layer;
mod respond;
mod step;

pub use self::error::{FallbackError, FallbackRejected};
pub use self::layer::FallbackLayer;
pub(crate) use self::respond::{Accepts, Prepare};
pub use self::respond::{FromCause, FromRequest, FromService, FromValue};
pub(crate) use self::step::{Covered, FallbackArgs, FallbackStep};
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`FallbackLayer`].
pub type Fallback<S, F, P = Plain> = Guarded<FallbackLayer<F, P>, S>;
