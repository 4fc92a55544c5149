//! Names for the bounds on an inner service's associated types.
//!
//! An impl of `Protocol` or `Policy` must not spell such a bound in its own `where` clause. The compiler
//! would work it out again for each associated type of each layer, which makes the time to compile a stack
//! exponential in its depth. Behind a trait, it is checked once for each layer.

use tower::{BoxError, Service};

use super::{Protocol, Reuse};

/// What a layer around `S` resolves to.
pub(crate) type AnswerOf<S, Request, P> =
    Result<<P as Protocol<S, Request>>::Response, <P as Protocol<S, Request>>::Error>;

/// `Clone`, which every layer asks for when it is applied. Asked only of a call, it could not say what to do: rustc
/// shows no such note for a method that it cannot find.
#[diagnostic::on_unimplemented(
    message = "the service `{Self}` is not `Clone`",
    label = "these layers need a service that is `Clone`",
    note = "derive `Clone` for it, or wrap it in `tower_hystrix::Shared::new(..)`"
)]
pub trait CloneService: Clone {}

#[diagnostic::do_not_recommend]
impl<S: Clone> CloneService for S {}

/// A service whose error can become this crate's.
pub trait Fallible<Request>: Service<Request, Response: 'static, Error: Into<BoxError> + 'static> {}

impl<S: Service<Request, Response: 'static, Error: Into<BoxError> + 'static>, Request> Fallible<Request> for S {}

/// A service whose calls can be kept in a boxed future and polled on any thread.
pub trait SendService<Request>: Service<Request, Future: Send, Error: Send> + Clone + Send + 'static {}

impl<S: Service<Request, Future: Send, Error: Send> + Clone + Send + 'static, Request> SendService<Request> for S {}

/// A protocol whose answers from `S` can move between threads.
pub trait Portable<S: Service<Request>, Request>: Protocol<S, Request, Response: Send, Error: Send> {}

impl<P: Protocol<S, Request, Response: Send, Error: Send>, S: Service<Request>, Request> Portable<S, Request> for P {}

/// A protocol whose answers from `S` can be copied.
pub trait Cacheable<S: Service<Request>, Request>:
    Portable<S, Request> + Reuse<Request, AnswerOf<S, Request, Self>>
{
}

impl<P, S: Service<Request>, Request> Cacheable<S, Request> for P where
    P: Portable<S, Request> + Reuse<Request, AnswerOf<S, Request, P>>
{
}
