//! The breaker's policy: a state machine that is given the time and knows nothing of futures or locks.

mod cell;
mod machine;
mod probes;
mod recent;
mod terms;
#[cfg(test)]
mod tests;

pub use self::cell::Circuit;
pub(super) use self::cell::CircuitCell;
pub(crate) use self::machine::{CallId, Machine};
pub(crate) use self::terms::{Terms, TermsArgs, Watch};
