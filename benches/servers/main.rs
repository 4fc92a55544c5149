//! What the layers cost on real axum and tonic servers, beside the peers.
//!
//! `cargo bench -p benches --bench servers [-- SECTION]`. The section `instructions` needs `valgrind`.

mod clients;
mod contenders;
#[allow(dead_code, reason = "servers are timed in rounds of their own")]
#[path = "../harness/mod.rs"]
mod harness;
mod instructions;
mod isolation;
mod throughput;

fn main() {
    if instructions::serve() {
        return;
    }
    instructions::run();
    throughput::run();
    if harness::is_wanted("isolation") {
        isolation::run();
    }
}
