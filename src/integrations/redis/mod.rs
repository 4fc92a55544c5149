//! One [rate limit](crate::rate_limit) for many processes, counted in Redis or Valkey.
//!
//! ```no_run
//! use std::time::Duration;
//! use tower_hystrix::{RateLimitLayer, Registry};
//!
//! # #[tokio::main] async fn main() -> redis::RedisResult<()> {
//! let connection = redis::Client::open("redis://127.0.0.1")?.get_connection_manager().await?;
//! let mail = Registry::new().command("mail");
//! let limit = RateLimitLayer::new(&mail, 600, Duration::from_secs(60)).shared(connection);
//! # Ok(()) }
//! ```
//!
//! Processes share a quota if they give it the same command name, and the same [name](RateLimitLayer::named) or the
//! same rate in code. Use a connection that reconnects by itself, such as the `redis` crate's `ConnectionManager`.
//!
//! **Defaults.** A call waits at most 5 ms for Redis. A busy process leases calls in batches, so most wait for
//! nothing. While Redis is away, each process keeps to its last share of the quota. `docs/quotas.md` says exactly
//! what holds then, and gives the stored format.
//!
//! **Reports.** One warning when Redis goes away, and one line when it is back. [`RedisStore::is_away`] says which
//! is the case.

mod account;
mod demand;
mod ledger;
mod link;
mod script;
mod share;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::ConnectionLike;

use self::ledger::SharedLedger;
use self::link::Link;
use crate::command::State;
use crate::layers::limit::rate_limit::RateLimitLayer;
use crate::layers::limit::rate_limit::ledger::{Ledger, Store};
use crate::runtime::clock::nanos;

/// A connection to Redis or Valkey, and how quotas use it. See the [module](self).
///
/// Clones share the knowledge of whether the server is away, so give one store to all layers.
#[derive(Clone)]
pub struct RedisStore {
    link: Arc<Link>,
    prefix: Arc<str>,
    max_wait: u64,
}

impl RedisStore {
    /// A store on this connection.
    #[must_use]
    pub fn new(connection: impl ConnectionLike + Clone + Send + Sync + 'static) -> Self {
        Self { link: Arc::new(Link::new(connection)), prefix: "hystrix".into(), max_wait: 5_000_000 }
    }

    /// Sets what the stored keys start with, to keep applications on one server apart. The default is `hystrix`.
    #[must_use]
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Sets how long a call waits for the server before its process decides alone. The default is 5 ms.
    #[must_use]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.max_wait = nanos(max_wait);
        self
    }

    /// Whether the server has stopped answering, so that this process keeps to its last share of each quota.
    #[must_use]
    pub fn is_away(&self) -> bool {
        self.link.is_away()
    }
}

impl<C: ConnectionLike + Clone + Send + Sync + 'static> From<C> for RedisStore {
    fn from(connection: C) -> Self {
        Self::new(connection)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

impl Store for RedisStore {
    fn namespace(&self) -> &str {
        &self.prefix
    }

    fn open(&self, command: &State, limit: &str, is_keyed: bool) -> Box<dyn Ledger> {
        Box::new(Arc::new(SharedLedger::new(self.clone(), command, limit, is_keyed)))
    }
}

impl<P, R, K> RateLimitLayer<P, R, K> {
    /// Shares the quota, or that of each key, with other processes. See the [module](crate::redis).
    ///
    /// `store` is a connection or a [`RedisStore`]. Calls must then be made inside a tokio runtime.
    #[must_use]
    pub fn shared(self, store: impl Into<RedisStore>) -> Self {
        self.stored_in(Arc::new(store.into()))
    }
}
