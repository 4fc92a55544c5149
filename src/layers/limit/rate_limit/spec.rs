use std::sync::Arc;

use super::ledger::Store;
use crate::settings::{Arg, Setting};

/// The arguments that describe a limit in code.
#[derive(Clone, Debug, Default)]
pub(super) struct Spec {
    pub(super) name: Option<Arc<str>>,
    pub(super) calls: Arg,
    pub(super) period: Arg,
    pub(super) burst: Arg,
    pub(super) is_keyed: bool,
    pub(super) store: Option<Arc<dyn Store>>,
}

impl Spec {
    /// Layers of a command for which this is equal share one quota.
    pub(super) fn identity(&self) -> impl PartialEq + '_ {
        (&self.name, self.rate(), self.is_keyed, self.store.as_ref().map(|store| store.namespace()))
    }

    pub(super) fn rate(&self) -> [(Setting, Arg); 3] {
        use Setting::{RateLimitBurst, RateLimitCalls, RateLimitPeriod};
        [(RateLimitCalls, self.calls), (RateLimitPeriod, self.period), (RateLimitBurst, self.burst)]
    }

    /// The quota's name in a store. Overrides are left out, since they reach different processes at different times.
    pub(super) fn label(&self) -> String {
        let [calls, period, burst] = self.rate().map(|(_, arg)| arg.given().unwrap_or(0));
        let name = self.name.as_deref().map_or_else(|| format!("{calls}/{period}/{burst}"), str::to_owned);
        if self.is_keyed { name + "/keyed" } else { name }
    }
}
