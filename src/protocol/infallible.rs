//! Gives a helpful compiler message when an axum route uses layers of a command that is not a server command.
//!
//! axum requires an error that converts into `Infallible`. The conversion below never applies, so rustc reports its
//! unmet bound, and that bound carries the message.

use std::convert::Infallible;

use crate::error::Error;

#[diagnostic::on_unimplemented(
    message = "these layers return `tower_hystrix::Error`, but an axum route cannot fail",
    label = "built from a plain or a client command",
    note = "take the command from `registry.http_server(..)`, whose layers answer their rejections as responses"
)]
pub trait FromServerCommand {
    fn never(self) -> Infallible;
}

#[doc(hidden)]
impl From<Error> for Infallible
where
    // Without the lifetime, rustc would reject the bound as trivially false.
    for<'a> &'a Error: FromServerCommand,
{
    fn from(error: Error) -> Self {
        error.never()
    }
}
