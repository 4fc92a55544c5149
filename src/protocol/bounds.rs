//! Names for the bounds on an inner service's associated types.
//!
//! An impl of `Protocol` or `Policy` must not write such a bound in its own `where` clause. The compiler would prove it
//! again for each associated type of each layer, which makes compile time exponential in the depth of the stack. A
//! bound behind a trait is checked once for each layer.

use tower::{BoxError, Service};

use super::{Protocol, Reuse};

/// The output of the future of a layer around `S`.
pub(crate) type AnswerOf<S, Request, P> =
    Result<<P as Protocol<S, Request>>::Response, <P as Protocol<S, Request>>::Error>;

/// `Clone` with a helpful compiler message. Every layer requires it when the layer is applied. If only `call` required
/// it, rustc would report a missing method, and would not show the message.
#[diagnostic::on_unimplemented(
    message = "the service `{Self}` is not `Clone`",
    label = "these layers need a service that is `Clone`",
    note = "derive `Clone` for it, or wrap it in `tower_hystrix::Shared::new(..)`"
)]
pub trait CloneService: Clone {}

#[diagnostic::do_not_recommend]
impl<S: Clone> CloneService for S {}

/// A service whose error can be converted into this crate's `Error`.
pub trait Fallible<Request>: Service<Request, Response: 'static, Error: Into<BoxError> + 'static> {}

impl<S: Service<Request, Response: 'static, Error: Into<BoxError> + 'static>, Request> Fallible<Request> for S {}

/// A service whose calls can be kept in a boxed future and polled on any thread.
pub trait SendService<Request>: Service<Request, Future: Send, Error: Send> + Clone + Send + 'static {}

impl<S: Service<Request, Future: Send, Error: Send> + Clone + Send + 'static, Request> SendService<Request> for S {}

/// A protocol whose answers from `S` can move between threads.
pub trait SendProtocol<S: Service<Request>, Request>: Protocol<S, Request, Response: Send, Error: Send> {}

impl<P: Protocol<S, Request, Response: Send, Error: Send>, S: Service<Request>, Request> SendProtocol<S, Request>
    for P
{
}

/// A protocol whose answers from `S` can be copied.
pub trait Cacheable<S: Service<Request>, Request>:
    SendProtocol<S, Request> + Reuse<Request, AnswerOf<S, Request, Self>>
{
}

impl<P, S: Service<Request>, Request> Cacheable<S, Request> for P where
    P: SendProtocol<S, Request> + Reuse<Request, AnswerOf<S, Request, P>>
{
}
