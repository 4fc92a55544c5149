//! How much of a call its layers cover, where the protocol has more than one kind of call.
#![cfg_attr(not(feature = "tonic"), allow(dead_code, reason = "only gRPC's methods differ in this"))]

use std::any::Any;
use std::fmt;

use super::Rules;
use crate::error::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The answer, up to its head if it has a body.
    Head,
    /// The same, for a call that may be whole or a stream, since the user has not said which.
    Undeclared,
    /// The answer with all of its body, which the innermost layer reads before it hands the answer on.
    Whole,
    /// Nothing, since the service may rightly hold even the head for as long as it has nothing to send.
    Stream,
}

impl Extent {
    /// The error of a call that took too long.
    pub(crate) fn timeout(self, rules: &Rules) -> Error {
        let error = rules.error(ErrorKind::Timeout);
        if self == Self::Undeclared { error.with_source(Undeclared) } else { error }
    }
}

/// The source of a timeout that may have cut a healthy stream.
#[derive(Debug)]
pub(crate) struct Undeclared;

impl fmt::Display for Undeclared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("if this method streams, declare it with `streaming` or `descriptors` on the client's command")
    }
}

impl std::error::Error for Undeclared {}

/// An answer whose body is being read. Only its protocol knows the type.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct HeldBack(pub(crate) Box<dyn Any + Send + Sync>);
