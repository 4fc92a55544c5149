//! Gives a substitute answer when the service cannot answer.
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
//! **Defaults.** The fallback runs on a failure, a timeout, a rejection or an open circuit, and when the service
//! returns [`UseFallback`](crate::UseFallback). It never runs for a bad request. Any number of fallbacks may run at
//! once. If the fallback declines, fails or is rejected, the caller gets the original result, and
//! [`Error::fallback_error`](crate::Error::fallback_error) says what went wrong.
//!
//! Inside another command's timeout or a remote caller's deadline, the layer gives up on the service early, so that the
//! fallback's answer arrives in time. The margin is a tenth of the time that was left, and at most 100 ms.
//!
//! On HTTP, a fallback that cannot see the request does not answer a `POST` or another unsafe method with a 2xx or 3xx
//! status, unless you call [`answer_unsafe_methods`](FallbackLayer::answer_unsafe_methods). The layer does not give up
//! early on those requests, or on a declared gRPC stream.
//!
//! As in tower, the closure is cloned for each call, so keep large captured values in an `Arc`.
//!
//! **Reports.** One of the `Fallback` [`Action`](crate::Action)s. The call keeps its own outcome, so a fallback never
//! hides a failing service from the breaker.
//!
//! **Place.** Put it outside the layers whose errors it should answer. A timeout outside it limits the fallback too.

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
