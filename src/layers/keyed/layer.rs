use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;

use super::table::{Bounds, Table};
use super::{ByClosure, Keyed};
use crate::command::Command;
use crate::command::registry::Registry;
use crate::protocol::{CloneService, Plain, Role};
use crate::settings::{Arg, Setting};

/// Gives each key a command and a stack `L` of its own. See the [module](super).
///
/// Keys belong to the layer value and its clones.
pub struct KeyedLayer<K, L, P = Plain> {
    pub(super) key: K,
    pub(super) table: Arc<Table<L, P>>,
    pub(super) bounds: Bounds,
}

impl<F, L, P: Role> KeyedLayer<ByClosure<F>, L, P> {
    /// A stack for each key that `key` gives.
    ///
    /// The type of the command that `stack` takes picks the protocol, as in `|command: Command<HttpServer>, key|`.
    #[must_use]
    pub fn new<Request, K: fmt::Display>(
        registry: &Registry,
        name: &str,
        key: F,
        stack: impl Fn(Command<P>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        Self::with(registry, name, ByClosure(key), stack)
    }
}

#[cfg(feature = "axum")]
impl<L> KeyedLayer<super::ByRoute, L, crate::integrations::http::HttpServer> {
    /// A stack for each of axum's routes, with keys such as `/users/{id}`.
    ///
    /// Mount it with `Router::layer` or `route_layer`. Around a whole router it runs before any route is matched.
    #[must_use]
    pub fn per_route(
        registry: &Registry,
        name: &str,
        stack: impl Fn(Command<crate::integrations::http::HttpServer>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::with(registry, name, super::ByRoute, stack)
    }
}

#[cfg(feature = "tonic")]
impl<L, P: Role + crate::integrations::http::Speaks<Dialect = crate::integrations::grpc::Grpc>>
    KeyedLayer<super::ByMethod, L, P>
{
    /// A stack for each gRPC method, with keys such as `shop.Catalog/GetItem`.
    ///
    /// `stack` takes a `Command<GrpcServer>` on a server, and a `Command<GrpcClient>` on a channel.
    #[must_use]
    pub fn per_method(
        registry: &Registry,
        name: &str,
        stack: impl Fn(Command<P>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::with(registry, name, super::ByMethod, stack)
    }
}

#[cfg(feature = "http")]
impl<L> KeyedLayer<super::ByHost, L, crate::integrations::http::HttpClient> {
    /// A stack for each host that a client calls, with keys such as `example.com` or `127.0.0.1:8080`.
    #[must_use]
    pub fn per_host(
        registry: &Registry,
        name: &str,
        stack: impl Fn(Command<crate::integrations::http::HttpClient>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::with(registry, name, super::ByHost, stack)
    }
}

impl<K, L, P: Role> KeyedLayer<K, L, P> {
    fn with(
        registry: &Registry,
        name: &str,
        key: K,
        stack: impl Fn(Command<P>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        let table = Arc::new(Table::new(registry, name, Box::new(stack)));
        Self { key, table, bounds: Bounds { max_keys: Arg::NONE, idle: Arg::NONE } }
    }

    /// Sets how many keys have a command at once. The default is 1,000.
    ///
    /// # Panics
    ///
    /// If `keys` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.bounds.max_keys = self.table.shared().arg(Setting::KeyedMaxKeys, keys);
        self
    }

    /// Sets for how long a key is kept with no call. The default is ten minutes.
    ///
    /// # Panics
    ///
    /// If `idle` is zero.
    #[must_use]
    #[track_caller]
    pub fn idle(mut self, idle: Duration) -> Self {
        self.bounds.idle = self.table.shared().arg(Setting::KeyedIdle, idle);
        self
    }
}

impl<S: CloneService, K: Clone, L, P> Layer<S> for KeyedLayer<K, L, P> {
    type Service = Keyed<S, K, L, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Keyed::new(self.clone(), inner)
    }
}

impl<K: Clone, L, P> Clone for KeyedLayer<K, L, P> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), table: self.table.clone(), bounds: self.bounds }
    }
}

impl<K, L, P> fmt::Debug for KeyedLayer<K, L, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLayer").field("command", self.table.shared()).finish_non_exhaustive()
    }
}
