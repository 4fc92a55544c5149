//! Runs the Lua script on the server, and names the keys that it stores.

use std::sync::LazyLock;

use redis::aio::ConnectionLike;
use redis::{RedisResult, Script};
use sha2::{Digest, Sha256};

use crate::layers::limit::rate_limit::Key;
use crate::layers::limit::rate_limit::log::Rate;

/// How long a lease lasts, in nanoseconds from when it was requested.
pub(super) const LEASE: u64 = 250_000_000;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lease.lua")));

/// Returns the Redis key of a quota. `v1` is the version of the stored format, and must change with any change that
/// older processes would misread.
pub(super) fn stored_name(prefix: &str, command: &str, limit: &str, key: &Key) -> String {
    let digest = Sha256::new().chain_update(limit).chain_update([0]).chain_update(key.as_bytes()).finalize();
    let hash = digest[..16].iter().fold(0, |hash, &byte| hash << 8 | u128::from(byte));
    format!("{prefix}:quota:v1:{command}:{hash:032x}")
}

/// The leased calls that the server has counted for one process, and the time slot that they are counted in.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reservation {
    pub(super) slot: u64,
    pub(super) calls: u64,
}

/// The script's arguments. The default request changes no count, so it is safe to send as a probe.
#[derive(Debug, Default)]
pub(super) struct LeaseRequest {
    /// The creation time of the key that this process has reported to, or zero if there is none.
    pub(super) created: u64,
    /// The last lease, which `made` and `kept` replace.
    pub(super) release: Reservation,
    /// The unreported calls, as pairs of an age in nanoseconds and a count.
    pub(super) made: Vec<(u64, u32)>,
    /// The calls of the last lease that the process still intends to make.
    pub(super) kept: u64,
    pub(super) wanted: u64,
    /// The longest acceptable delay before the wanted calls may start, in nanoseconds.
    pub(super) max_delay: u64,
    /// For a token bucket: the calls that were made with no lease, minus those that were leased and never made.
    pub(super) unleased: i64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LeaseReply {
    pub(super) created: u64,
    pub(super) granted: u64,
    /// Nanoseconds until the granted calls may be made.
    pub(super) delay: u64,
    /// The time slot in which the kept and the granted calls are counted.
    pub(super) slot: u64,
    /// The calls that all processes have made or leased in the last period.
    pub(super) used: u64,
    /// How much of the rate's limit is in use. For a sliding window, this equals `used`.
    pub(super) level: u64,
    /// Nanoseconds until there is room for another call.
    pub(super) wait: u64,
}

pub(super) async fn run(
    connection: &mut impl ConnectionLike,
    name: &str,
    rate: Rate,
    request: &LeaseRequest,
) -> RedisResult<LeaseReply> {
    let LeaseRequest { created, release, made, kept, wanted, max_delay, unleased } = request;
    let mut script = SCRIPT.key(name);
    script.arg((rate.calls, rate.period.div_ceil(1_000), rate.burst, LEASE / 1_000));
    script.arg((created, release.slot, release.calls, unleased, kept, wanted, max_delay / 1_000));
    for (age, calls) in made {
        script.arg((age / 1_000, calls));
    }
    let [created, granted, delay, slot, used, level, wait]: [u64; 7] = script.invoke_async(connection).await?;
    Ok(LeaseReply { created, granted, delay: delay * 1_000, slot, used, level, wait: wait * 1_000 })
}
