//! The layers that limit how many calls run, or how often.

mod adaptive;
mod priority;
mod rate_limit;
mod semaphore;
mod shedding;
