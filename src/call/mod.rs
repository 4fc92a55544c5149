//! Counts each call once, whichever layers it crosses, and is the service and future of every layer.
//!
//! The outermost layer of a command that a call meets owns the call. While it calls, polls or drops what
//! is inside, it keeps a [frame] in a thread-local, where inner layers of the same command find it,
//! whatever stands between them. Whoever sees the call end first leaves a report there. Layers further
//! out may correct it, and the owner counts it. A report that a new attempt finds in the frame is counted
//! then, so retries count once each. Layers with nothing between them do all this as one [chain].
//!
//! A layer is a [`Policy`], which starts a [`Step`]. Both act through a [`Call`].

mod admitted;
mod chain;
mod detached;
mod ending;
mod errand;
mod forward;
mod frame;
mod future;
mod handle;
mod record;
mod report;
mod service;
mod stay;

use std::pin::Pin;
use std::task::{Context, Poll};

pub(crate) use self::admitted::Admitted;
pub(crate) use self::detached::{Detached, Landed};
pub(crate) use self::ending::act;
pub(crate) use self::errand::Errand;
pub(crate) use self::forward::{Forward, Inner};
pub(crate) use self::frame::{is_held, mark_degraded};
pub use self::future::ResponseFuture;
pub(crate) use self::handle::Call;
pub(crate) use self::report::note_late_call;
pub use self::service::Guarded;
use crate::command::Command;
use crate::protocol::{Judge, Receive};

/// What a step resolves to.
pub(crate) type Answer<F> = Result<<F as Step>::Response, <F as Step>::Error>;

/// What one layer does with a request for the service `S`.
///
/// For the sake of compile times, an impl bounds associated types only through the traits in
/// `protocol::bounds`, and its `Step` names `S::Future` once.
pub trait Policy<S, Request> {
    type Protocol: Receive<Request>;
    type Response;
    type Error;
    type Step: Step<Response = Self::Response, Error = Self::Error, Protocol = Self::Protocol>;

    fn command(&self) -> &Command<Self::Protocol>;

    fn start(&self, inner: &mut S, request: Request, call: &mut Call<'_>) -> Self::Step;
}

/// The rest of what a layer does: a future that is polled with its [`Call`].
///
/// A step is never polled again once it is ready.
///
/// An impl must not require `S::Future` to equal one of its parameters, so a step that calls `S` keeps a function
/// for that. When rustc checks that an async block is `Send`, it gives each mention of a `dyn` its own lifetime,
/// and `join!` on a stack over a boxed future would not compile.
pub trait Step {
    type Response;
    type Error;
    type Protocol: Judge<Result<Self::Response, Self::Error>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Answer<Self>>;
}
