//! Real axum and tonic servers on loopback, with and without the standard stack.
//!
//! `cargo bench -p benches --bench servers [-- SECTION]`

#[allow(dead_code, reason = "servers are timed in rounds of their own")]
#[path = "../harness/mod.rs"]
mod harness;
mod isolation;
mod loopback;

fn main() {
    if harness::is_wanted("loopback") {
        loopback::run();
    }
    if harness::is_wanted("isolation") {
        isolation::run();
    }
}
