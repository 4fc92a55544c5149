//! Each layer by itself. The modules are those of `src/layers`.

mod cache;
mod circuit_breaker;
mod collapser;
mod fallback;
mod guard;
mod keyed;
mod limit;
mod replicas;
mod retry;
mod span;
#[path = "../support/mod.rs"]
mod support;
mod thread_pool;
mod timeout;
