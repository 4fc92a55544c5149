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
//! Processes share a quota if their commands have the same name, and their limits have the same
//! [name](RateLimitLayer::named). Limits with no name must have the same rate in code. Use a connection that
//! reconnects by itself, such as the `redis` crate's `ConnectionManager`.
//!
//! **Defaults.** A call waits at most 5 ms for Redis. A busy process leases calls in batches, so most calls do not
//! wait at all. While Redis is unreachable, each process stays within its last share of the quota. [The manual](crate::manual::quotas)
//! gives the exact guarantees during an outage, and the stored format.
//!
//! **Reports.** The start and the end of an outage are each logged once, and reported as a
//! [`ChangeKind::SharedQuota`](crate::metrics::ChangeKind::SharedQuota). [`RedisStore::is_away`] gives the current
//! state.

mod demand;
mod lease_state;
mod ledger;
mod script;
mod server;
mod share;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::ConnectionLike;

use self::ledger::SharedLedger;
use self::server::Server;
use crate::command::State;
use crate::layers::limit::rate_limit::RateLimitLayer;
use crate::layers::limit::rate_limit::ledger::{Ledger, Store};
use crate::runtime::clock::nanos;

/// A connection to Redis or Valkey, with the options for the quotas that use it. See the [module](self).
///
/// Give clones of one store to all layers, so that they all know when the server is unreachable.
#[derive(Clone)]
pub struct RedisStore {
    server: Arc<Server>,
    prefix: Arc<str>,
    max_wait: u64,
}

impl RedisStore {
    /// Creates a store that uses this connection.
    #[must_use]
    pub fn new(connection: impl ConnectionLike + Clone + Send + Sync + 'static) -> Self {
        Self { server: Arc::new(Server::new(connection)), prefix: "hystrix".into(), max_wait: 5_000_000 }
    }

    /// Sets the prefix of the stored keys, which separates applications that use one server. The default is
    /// `hystrix`.
    #[must_use]
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Sets how long a call waits for the server before the process decides by itself. The default is 5 ms.
    #[must_use]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.max_wait = nanos(max_wait);
        self
    }

    /// Returns whether the server has stopped answering. If so, this process stays within its last share of each
    /// quota.
    #[must_use]
    pub fn is_away(&self) -> bool {
        self.server.is_away()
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
    /// Shares the quota with other processes. If there is a quota for each key, each is shared. See the
    /// [module](crate::redis_store).
    ///
    /// `store` is a connection or a [`RedisStore`]. Calls must then be made inside a tokio runtime.
    #[must_use]
    pub fn shared(self, store: impl Into<RedisStore>) -> Self {
        self.stored_in(Arc::new(store.into()))
    }
}
