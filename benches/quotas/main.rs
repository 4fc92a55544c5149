//! The rate limit with many keys, and shared by a fleet on Redis.
//!
//! `cargo bench -p benches --bench quotas [-- SECTION]`. It needs Linux and `redis-server`.

#[path = "../../checks/tests/redis/fleet.rs"]
mod fleet;
#[allow(dead_code, reason = "nothing here is raced")]
#[path = "../harness/mod.rs"]
mod harness;
mod keys;
#[allow(dead_code, reason = "the tests do more to a server")]
#[path = "../../checks/tests/redis/server.rs"]
mod server;
mod shared;

fn main() {
    if fleet::work() || keys::measure() {
        return;
    }
    for (section, run) in [("keys", keys::run as fn()), ("shared", shared::run)] {
        if harness::is_wanted(section) {
            run();
        }
    }
}
