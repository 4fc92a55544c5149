//! What each feature costs through the interface that users call.
//!
//! `cargo bench --features full --bench features [-- SECTION]`

mod bodies;
#[path = "../harness/mod.rs"]
mod harness;
mod isolation;
mod layers;
mod loopback;
mod scale;

fn main() {
    harness::table("layers", layers::contenders);
    harness::table("http", bodies::contenders);
    let sections: [(_, fn()); 3] = [("scale", scale::run), ("loopback", loopback::run), ("isolation", isolation::run)];
    for (section, run) in sections {
        if harness::is_wanted(section) {
            run();
        }
    }
}
