//! What each feature costs through each interface that it has.
//!
//! `cargo bench -p benches --bench features [-- SECTION]` runs the sections `times`, `pool` and `scale`. The section
//! `instructions` is the table of `times` as callgrind counts it. It needs `valgrind`, and runs only when it is named.
//!
//! `FEATURE=cache INTERFACE=HTTP` in the environment narrows either table to the names that contain those words.

mod cell;
#[allow(dead_code, reason = "only `scale` is raced")]
#[path = "../harness/mod.rs"]
mod harness;
mod matrix;
mod measure;
mod plain;
mod pool;
mod scale;
mod traffic;
mod wire;

fn main() {
    if measure::run_under_callgrind() {
        return;
    }
    if std::env::args().any(|section| section == "instructions") {
        measure::instructions();
    }
    for (section, run) in [("times", measure::times as fn()), ("pool", pool::run), ("scale", scale::run)] {
        if harness::is_wanted(section) {
            run();
        }
    }
}
