//! The connection to the server, and whether the server is answering.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures_util::future::BoxFuture;
use redis::RedisResult;
use redis::aio::ConnectionLike;

use super::script::{self, LeaseReply, LeaseRequest};
use crate::layers::limit::rate_limit::log::Rate;
use crate::runtime::clock::Tick;

/// How often an unreachable server is probed, in nanoseconds.
const PROBE_INTERVAL: u64 = 250_000_000;

/// How many nanoseconds the other processes get to report their calls after an outage or a loss of data.
pub(super) const RECOVERY: u64 = 5_000_000_000;

type RunScript = dyn Fn(Arc<str>, Rate, Arc<LeaseRequest>) -> BoxFuture<'static, RedisResult<LeaseReply>> + Send + Sync;

pub(super) struct Server {
    run: Box<RunScript>,
    is_away: AtomicBool,
    next_probe: AtomicU64,
    recovered_at: AtomicU64,
}

impl Server {
    pub(super) fn new(connection: impl ConnectionLike + Clone + Send + Sync + 'static) -> Self {
        let run: Box<RunScript> = Box::new(move |name, rate, request| {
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

    /// Returns whether the caller should probe the server now. Only one caller in each interval gets `true`.
    pub(super) fn claim_probe(&self, now: Tick) -> bool {
        self.next_probe.fetch_update(Relaxed, Relaxed, |at| (now.0 >= at).then_some((now + PROBE_INTERVAL).0)).is_ok()
    }

    /// Runs the script. If the server fails or takes more than `timeout` nanoseconds, this marks it as away and
    /// returns `None`. `report_outage` is called with the error that begins an outage.
    pub(super) async fn send(
        &self,
        name: Arc<str>,
        rate: Rate,
        request: Arc<LeaseRequest>,
        timeout: u64,
        report_outage: impl Fn(Option<String>),
    ) -> Option<LeaseReply> {
        let timeout = Duration::from_nanos(timeout);
        let error = match tokio::time::timeout(timeout, (self.run)(name, rate, request)).await {
            Ok(Ok(reply)) => return Some(reply),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {timeout:?}"),
        };
        if !self.is_away.swap(true, Relaxed) {
            report_outage(Some(error));
        }
        None
    }

    /// Sends an empty request, and ends the outage if it is answered. No other reply ends an outage, because it may
    /// be a late reply to a request from before.
    pub(super) async fn probe(&self, name: Arc<str>, rate: Rate, timeout: u64, report_outage: impl Fn(Option<String>)) {
        if self.send(name, rate, Arc::default(), timeout, &report_outage).await.is_some() && self.is_away() {
            self.recovered_at.store((Tick::now() + RECOVERY).0, Relaxed);
            if self.is_away.swap(false, Relaxed) {
                report_outage(None);
            }
        }
    }
}
