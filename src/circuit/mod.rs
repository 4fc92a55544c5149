//! The breaker's policy: a state machine that is given the time and knows nothing of futures or locks.

mod machine;
mod probes;
mod recent;
mod terms;
#[cfg(test)]
mod tests;

pub(crate) use self::machine::{CallId, Machine};
pub(crate) use self::terms::{Terms, TermsArgs, Watch};
