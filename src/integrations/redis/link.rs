//! The connection to the server, and whether the server is answering.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures_util::future::BoxFuture;
use redis::RedisResult;
use redis::aio::ConnectionLike;

use super::script::{self, Reply, Request};
use crate::layers::limit::rate_limit::log::Rate;
use crate::runtime::clock::Tick;

/// How often a server that is away is tried again, in nanoseconds.
const PROBE_EVERY: u64 = 250_000_000;

/// After an outage or a loss of data, the time that the other processes get to report their calls.
pub(super) const RECOVERY: u64 = 5_000_000_000;

type Run = dyn Fn(Arc<str>, Rate, Arc<Request>) -> BoxFuture<'static, RedisResult<Reply>> + Send + Sync;

pub(super) struct Link {
    run: Box<Run>,
    is_away: AtomicBool,
    next_probe: AtomicU64,
    recovered_at: AtomicU64,
}

impl Link {
    pub(super) fn new(connection: impl ConnectionLike + Clone + Send + Sync + 'static) -> Self {
        let run: Box<Run> = Box::new(move |name, rate, request| {
            let mut connection = connection.clone();
            Box::pin(async move { script::run(&mut connection, &name, rate, &request).await })
        });
        Self { run, is_away: false.into(), next_probe: 0.into(), recovered_at: 0.into() }
    }

    pub(super) fn is_away(&self) -> bool {
        self.is_away.load(Relaxed)
    }

    pub(super) fn is_recovering(&self, now: Tick) -> bool {
        now.0 < self.recovered_at.load(Relaxed)
    }

    /// Whether the caller is the one to try the server again now.
    pub(super) fn take_probe(&self, now: Tick) -> bool {
        self.next_probe.fetch_update(Relaxed, Relaxed, |at| (now.0 >= at).then_some((now + PROBE_EVERY).0)).is_ok()
    }

    /// Gives `None` if the server fails or takes over `timeout` nanoseconds, which makes it count as away.
    /// `announce` hears the error that begins an outage, and `None` when it ends.
    pub(super) async fn ask(
        &self,
        name: Arc<str>,
        rate: Rate,
        request: Arc<Request>,
        timeout: u64,
        announce: impl Fn(Option<String>),
    ) -> Option<Reply> {
        let timeout = Duration::from_nanos(timeout);
        let error = match tokio::time::timeout(timeout, (self.run)(name, rate, request)).await {
            Ok(Ok(reply)) => return Some(reply),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {timeout:?}"),
        };
        if !self.is_away.swap(true, Relaxed) {
            announce(Some(error));
        }
        None
    }

    /// Only a probe ends an outage, since the reply to an earlier request may still arrive during one.
    pub(super) async fn probe(&self, name: Arc<str>, rate: Rate, timeout: u64, announce: impl Fn(Option<String>)) {
        if self.ask(name, rate, Arc::default(), timeout, &announce).await.is_some() && self.is_away() {
            self.recovered_at.store((Tick::now() + RECOVERY).0, Relaxed);
            if self.is_away.swap(false, Relaxed) {
                announce(None);
            }
        }
    }
}
