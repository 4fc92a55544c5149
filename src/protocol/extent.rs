//! How much of a call the layers cover, for protocols that have more than one kind of call.
#![cfg_attr(not(feature = "tonic"), allow(dead_code, reason = "only gRPC's methods differ in this"))]

use std::any::Any;
use std::fmt;

use super::Rules;
use crate::error::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The layers cover the call until the answer arrives, or until its head arrives if it has a body.
    Head,
    /// Like `Head`, for a call that the user has not declared as either unary or streaming.
    Undeclared,
    /// The layers cover the whole body too. The innermost layer reads it before returning the answer.
    Whole,
    /// The layers cover none of the call, because a healthy stream may delay even its head until it has data to send.
    Stream,
}

impl Extent {
    /// Returns the error for a call that timed out.
    pub(crate) fn timeout(self, rules: &Rules) -> Error {
        let error = rules.error(ErrorKind::Timeout);
        if self == Self::Undeclared { error.with_source(Undeclared) } else { error }
    }
}

/// The source of a timeout error that may have cut off a healthy stream.
#[derive(Debug)]
pub(crate) struct Undeclared;

impl fmt::Display for Undeclared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("if this method streams, declare it with `streaming` or `descriptors` on the client's command")
    }
}

impl std::error::Error for Undeclared {}

/// An answer that is held back while its body is read. Only its protocol knows the concrete type.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct HeldBack(pub(crate) Box<dyn Any + Send + Sync>);
