//! What holds for a call in any layer. The modules are those of `src`.

mod call;
mod command;
mod context;
mod metrics;
#[path = "../support/mod.rs"]
mod support;
