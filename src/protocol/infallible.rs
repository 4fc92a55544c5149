//! The compiler's message for a command on an axum route that is not a server's.
//!
//! axum asks for an error that converts into `Infallible`. This conversion never applies, and rustc then names the
//! bound that it lacks, which has the advice.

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
    // Without a lifetime, rustc would refuse a bound that it can see to be false.
    for<'a> &'a Error: FromServerCommand,
{
    fn from(error: Error) -> Self {
        error.never()
    }
}
