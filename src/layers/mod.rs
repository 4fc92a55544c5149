//! The layers. Each is one policy on top of `call`.

pub(crate) mod cache;
pub mod circuit_breaker;
pub mod collapser;
pub mod fallback;
pub mod guard;
pub mod keyed;
pub(crate) mod limit;
pub(crate) mod rejection;
#[cfg(feature = "balance")]
pub mod replicas;
mod retention;
pub(crate) mod retry;
pub(crate) mod shared;
pub mod span;
pub(crate) mod standard;
pub(crate) mod thread_pool;
pub mod timeout;
