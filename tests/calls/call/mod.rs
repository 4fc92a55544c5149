//! What every layer shares: how a call is readied, counted, judged and nested.

mod counting;
mod crossing;
mod errors;
mod health;
mod nesting;
mod readiness;
