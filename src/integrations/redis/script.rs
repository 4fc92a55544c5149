//! The one script that runs on the server, and the names of the keys that it keeps.

use std::sync::LazyLock;

use redis::aio::ConnectionLike;
use redis::{RedisResult, Script};
use sha2::{Digest, Sha256};

use crate::layers::limit::rate_limit::Key;
use crate::layers::limit::rate_limit::log::Rate;

/// How long leased calls may be made, in nanoseconds from when they were asked for.
pub(super) const LEASE: u64 = 250_000_000;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lease.lua")));

/// `v1` is the version of the stored format. A change that older processes would misread needs a new one.
pub(super) fn stored_name(prefix: &str, command: &str, limit: &str, key: &Key) -> String {
    let digest = Sha256::new().chain_update(limit).chain_update([0]).chain_update(key.as_bytes()).finalize();
    let hash = digest[..16].iter().fold(0, |hash, &byte| hash << 8 | u128::from(byte));
    format!("{prefix}:quota:v1:{command}:{hash:032x}")
}

/// Calls that the server holds for one process, and where.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reservation {
    pub(super) slot: u64,
    pub(super) calls: u64,
}

/// The default one changes no count, and so can be sent any number of times.
#[derive(Debug, Default)]
pub(super) struct Request {
    /// When the server made the key that this process has reported to, or zero for none.
    pub(super) created: u64,
    /// The last lease, which `made` and `kept` replace.
    pub(super) release: Reservation,
    /// The age in nanoseconds and the number of the calls that were not yet reported.
    pub(super) made: Vec<(u64, u32)>,
    /// Leased calls that are still to be made.
    pub(super) kept: u64,
    pub(super) wanted: u64,
    /// How many nanoseconds from now the wanted calls may start.
    pub(super) max_delay: u64,
    /// For a bucket: the calls that were made with no lease, less those that were leased and never made.
    pub(super) unleased: i64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub(super) created: u64,
    pub(super) granted: u64,
    /// Nanoseconds until the granted calls may be made.
    pub(super) delay: u64,
    /// Where the kept and the granted calls are held.
    pub(super) slot: u64,
    /// The calls that all processes have made or leased in the last period.
    pub(super) used: u64,
    /// How much of the rate's limit is in use. For a window that is `used`.
    pub(super) level: u64,
    /// Nanoseconds until there is room for another call.
    pub(super) wait: u64,
}

pub(super) async fn run(
    connection: &mut impl ConnectionLike,
    name: &str,
    rate: Rate,
    request: &Request,
) -> RedisResult<Reply> {
    let Request { created, release, made, kept, wanted, max_delay, unleased } = request;
    let mut script = SCRIPT.key(name);
    script.arg((rate.calls, rate.period.div_ceil(1_000), rate.burst, LEASE / 1_000));
    script.arg((created, release.slot, release.calls, unleased, kept, wanted, max_delay / 1_000));
    for (age, calls) in made {
        script.arg((age / 1_000, calls));
    }
    let [created, granted, delay, slot, used, level, wait]: [u64; 7] = script.invoke_async(connection).await?;
    Ok(Reply { created, granted, delay: delay * 1_000, slot, used, level, wait: wait * 1_000 })
}
