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
/// Clones of the layer share one table of keys.
pub struct KeyedLayer<K, L, P = Plain> {
    pub(super) key: K,
    pub(super) table: Arc<Table<L, P>>,
    pub(super) bounds: Bounds,
}

impl<F, L, P: Role> KeyedLayer<ByClosure<F>, L, P> {
    /// A layer that finds each request's key with `key`, and builds each key's layers with `stack`.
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

impl<K, L, P: Role> KeyedLayer<K, L, P> {
    pub(crate) fn with(
        registry: &Registry,
        name: &str,
        key: K,
        stack: impl Fn(Command<P>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        let table = Arc::new(Table::new(registry, name, Box::new(stack)));
        Self { key, table, bounds: Bounds { max_keys: Arg::NONE, idle: Arg::NONE } }
    }

    /// Sets how many keys may have a command of their own at once. The default is 1,000.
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

    /// Sets how long a key is kept after its last call. The default is ten minutes.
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
