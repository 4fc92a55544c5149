//! The request cache and the shared cache, and what they have in common.

mod args;
pub mod request;
pub mod shared;
mod single_flight;
