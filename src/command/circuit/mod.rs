//! The circuit breaker's policy. It is a state machine that is given the time, and that has no futures or locks.

mod cell;
mod config;
mod machine;
mod probes;
mod recent;
#[cfg(test)]
mod tests;

pub use self::cell::Circuit;
pub(super) use self::cell::CircuitCell;
pub(crate) use self::cell::CircuitRejection;
pub(crate) use self::config::{BreakerArgs, BreakerConfig, Tracked};
pub(crate) use self::machine::{CallId, Machine};
