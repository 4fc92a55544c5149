//! The bounds that a guard puts on its stack. Each is a named trait, so that it can have its own compiler message.
//!
//! The stack's future, `Call`, is a type parameter. If it were an associated type in a method's return type, rustc
//! would resolve it during method lookup, where it does not show these messages.

use tower::Service;

use crate::call::{Guarded, Policy};
use crate::command::Command;
use crate::error::Error;
use crate::protocol::Plain;

/// A stack of layers that can run the future given to [`Guard::run`](super::Guard::run).
#[diagnostic::on_unimplemented(
    message = "this guard's layers cannot run a plain future",
    label = "a future runs once, and has nothing to make a key of",
    note = "a retry or a hedge needs a closure: write `guard.run_with(|| future)`",
    note = "a cache, a key or a priority needs a request: put it around a service, not in a guard",
    note = "a thread pool needs a future that is `Send + 'static`",
    note = "the command must come from `registry.command(..)`, and the outermost layer must return its `Error`"
)]
pub trait RunsFuture<Request, T, Call>: Service<Request, Response = T, Error = Error, Future = Call> {}

#[diagnostic::do_not_recommend]
impl<S, Request, T, Call> RunsFuture<Request, T, Call> for S where
    S: Service<Request, Response = T, Error = Error, Future = Call>
{
}

/// A stack of layers that can run the closure given to [`Guard::run_with`](super::Guard::run_with).
#[diagnostic::on_unimplemented(
    message = "this guard's layers cannot run this closure",
    label = "a closure has nothing to make a key of",
    note = "a cache, a key or a priority needs a request: put it around a service, not in a guard",
    note = "a thread pool needs a closure that is `Send + 'static`",
    note = "the command must come from `registry.command(..)`, and the outermost layer must return its `Error`"
)]
pub trait RunsClosure<Request, T, Call>: Service<Request, Response = T, Error = Error, Future = Call> {}

#[diagnostic::do_not_recommend]
impl<S, Request, T, Call> RunsClosure<Request, T, Call> for S where
    S: Service<Request, Response = T, Error = Error, Future = Call>
{
}

#[diagnostic::on_unimplemented(
    message = "a fallback for one call needs a guard whose outermost layer is one of tower-hystrix's",
    note = "the fallback is counted for that layer's command: put your own layer further in"
)]
pub trait HasCommand<Request> {
    fn command(&self) -> &Command;
}

#[diagnostic::do_not_recommend]
impl<L: Policy<S, Request, Protocol = Plain>, S, Request> HasCommand<Request> for Guarded<L, S> {
    fn command(&self) -> &Command {
        self.policy().command()
    }
}
