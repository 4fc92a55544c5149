//! What each feature costs through the interface that users call.
//!
//! `cargo bench -p benches --bench features [-- SECTION]`

mod bodies;
#[path = "../harness/mod.rs"]
mod harness;
mod layers;
mod scale;

fn main() {
    harness::table("layers", layers::contenders);
    harness::table("http", bodies::contenders);
    if harness::is_wanted("scale") {
        scale::run();
    }
}
