//! Blocking code: the layer that offloads it, the pool that runs it, and calls made from it.

pub mod blocking;
pub mod offload;
pub(crate) mod pool;
