//! The service and the future that every layer is made of. They count each call once, whichever layers it crosses.
//!
//! The outermost layer of a command makes the call's [record]. While that layer calls, polls or drops what is inside
//! it, the record is in the thread's [scope]. The command's inner layers find it there, whatever middleware stands
//! between. Every layer reports how the call ended, [verdict] turns the reports into an outcome, and the outermost
//! layer counts that outcome.
//!
//! A layer is a [`Policy`], which starts a [`Step`]. Both act through a [`Call`].

mod admitted;
mod blame;
mod body;
mod caller;
mod detached;
mod forward;
mod future;
mod handle;
mod record;
mod report;
mod scope;
mod service;
mod sharing;
mod verdict;

use std::pin::Pin;
use std::task::{Context, Poll};

pub(crate) use self::admitted::Admitted;
pub(crate) use self::detached::{Attempt, Detached};
pub(crate) use self::forward::{Forward, Inner, Unreported};
pub use self::future::ResponseFuture;
pub(crate) use self::handle::Call;
pub(crate) use self::scope::{Resource, Scope, is_inside, mark_degraded, separately};
pub use self::service::Guarded;
#[cfg(feature = "balance")]
pub(crate) use self::service::Through;
pub(crate) use self::sharing::Permit;
pub(crate) use self::verdict::Ending;
use crate::command::Command;
use crate::protocol::{Judge, Receive};

/// What a step resolves to.
pub(crate) type Answer<F> = Result<<F as Step>::Response, <F as Step>::Error>;

/// What one layer does with a request for the service `S`.
///
/// An impl bounds associated types only through the traits in `protocol::bounds`, and its `Step` names `S::Future` only
/// once. Otherwise a deep stack takes minutes to compile.
pub trait Policy<S, Request> {
    type Protocol: Receive<Request>;
    type Response;
    type Error;
    type Step: Step<Response = Self::Response, Error = Self::Error, Protocol = Self::Protocol>;

    fn command(&self) -> &Command<Self::Protocol>;

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step;
}

/// The part of a layer's work that comes after `call`. It is a future that is polled with its [`Call`].
///
/// A step is never polled again once it is ready.
///
/// An impl must not require `S::Future` to equal one of its own parameters, so a step that calls `S` later keeps a
/// function pointer for that. The reason is that rustc gives each mention of a `dyn` its own lifetime when it checks
/// that an async block is `Send`. With such a bound, `join!` on a stack over a boxed future would not compile.
pub trait Step {
    type Response;
    type Error;
    type Protocol: Judge<Result<Self::Response, Self::Error>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<Self>>;
}
