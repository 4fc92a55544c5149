//! The rate limit against its targets: many keys, a real server, and a fleet on Redis.
//!
//! `cargo bench -p benches --bench quotas [-- SECTION]`. It needs Linux, `valgrind` and `redis-server`.

#[path = "../../tests/redis/fleet.rs"]
mod fleet;
#[allow(dead_code, reason = "nothing here is raced")]
#[path = "../harness/mod.rs"]
mod harness;
mod instructions;
mod keys;
#[allow(dead_code, reason = "the tests do more to a server")]
#[path = "../../tests/redis/server.rs"]
mod server;
mod shared;

fn main() {
    if fleet::work() || instructions::serve() || keys::measure() {
        return;
    }
    for (section, run) in [("keys", keys::run as fn()), ("instructions", instructions::run), ("shared", shared::run)] {
        if harness::is_wanted(section) {
            run();
        }
    }
}
