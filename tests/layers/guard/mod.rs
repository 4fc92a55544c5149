//! Futures through a `Guard`, on paused time.

mod calls;
mod errors;
mod lifetimes;
mod nesting;
mod own_layer;
