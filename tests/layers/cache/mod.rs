//! The request cache and the shared cache, on plain commands and paused time.

mod both;
mod panicking_key;
mod request;
mod shared;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Error, ErrorKind};

const SECOND: Duration = Duration::from_secs(1);
const TTL: Duration = Duration::from_mins(1);

type Key = fn(&u32) -> Option<u32>;

/// Request 0 has no key.
const KEY: Key = |&request| (request > 0).then_some(request);

/// Takes a second, and answers with the number of the call, from 1.
fn numbering() -> Mock<u32, u32> {
    let calls = AtomicU32::new(1);
    Mock::from_fn(move |_| Reply::ok(calls.fetch_add(1, Relaxed)).after(SECOND))
}

async fn answer<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, ErrorKind> {
    tokio::time::timeout(10 * TTL, call).await.expect("the call hangs").map_err(|error| error.kind())
}
