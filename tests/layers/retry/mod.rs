//! The layers that make further attempts.

mod hedges;
mod retries;
