//! Support for blocking code: the layer that moves it to a pool, the pool itself, and a way to make calls from it.

pub mod blocking;
pub mod offload;
pub(crate) mod pool;
