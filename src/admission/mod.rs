//! Lets calls in under a concurrency limit, whether that is fixed or adaptive.

mod adaptive;
mod estimator;
mod permit;
mod queue;
mod round;
mod step;

pub(crate) use self::adaptive::{Adaptive, BoundsArgs};
pub(crate) use self::permit::{Entry, Place};
pub(crate) use self::queue::{Queue, Ticket};
pub(crate) use self::round::Ending;
pub(crate) use self::step::{PermitStep, Waiting};
