//! The layers that send a request again, and what they share.

mod attempts;
mod budget;
pub mod hedge;
pub(crate) mod replay;
#[expect(clippy::module_inception, reason = "it is exported as `tower_hystrix::retry`")]
pub mod retry;
