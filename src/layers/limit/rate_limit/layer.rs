use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::admit::{Admit, Limit};
use super::key::KeyOf;
use super::quota::Quota;
use super::spec::Spec;
use super::step::RateLimitStep;
use super::{Key, PerKey, RateLimit, Unkeyed};
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::layers::limit::priority::{Priority, Rank, Ranked, Unranked};
use crate::protocol::{CloneService, Plain, Protocol};
use crate::settings::{Arg, Setting};

/// Limits how many calls start in a period of time. See the [module](super).
#[derive(Clone, Debug)]
pub struct RateLimitLayer<P = Plain, R = Unranked, K = Unkeyed> {
    command: Command<P>,
    limit: Limit,
    rank: R,
    key: K,
}

impl<P> RateLimitLayer<P> {
    /// A limit of `calls` in any span of time of length `period`.
    ///
    /// # Panics
    ///
    /// If either is zero, or `calls` is over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn new(command: &Command<P>, calls: usize, period: Duration) -> Self {
        let calls = command.arg(Setting::RateLimitCalls, calls);
        Self::with(command, Spec { calls, period: command.arg(Setting::RateLimitPeriod, period), ..Spec::default() })
    }

    /// A limit that comes from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        Self::with(command, Spec::default())
    }

    fn with(command: &Command<P>, spec: Spec) -> Self {
        let limit = Limit { quota: Quota::of(&command.state, spec), max_wait: Arg::NONE, max_keys: Arg::NONE };
        Self { command: command.mount(Setting::RateLimitEnabled), limit, rank: Unranked, key: Unkeyed }
    }
}

impl<P, K> RateLimitLayer<P, Unranked, K> {
    /// Gives each call the priority that `rank` returns. Less important calls are shed before the quota is used up.
    ///
    /// See [`Priority`].
    #[must_use]
    pub fn priority<F, Request>(self, rank: F) -> RateLimitLayer<P, Ranked<F>, K>
    where
        F: Fn(&Request) -> Priority + Clone,
    {
        let Self { command, limit, key, .. } = self;
        RateLimitLayer { rank: Ranked::new(&command, rank), command, limit, key }
    }
}

impl<P, R> RateLimitLayer<P, R> {
    /// Gives each [`Key`] the whole quota. Requests for which `key` gives `None` share one quota between them.
    #[must_use]
    pub fn per_key<F, Request, K: Into<Key>>(self, key: F) -> RateLimitLayer<P, R, PerKey<F>>
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        let Self { command, limit, rank, .. } = self.change(|spec| spec.is_keyed = true);
        RateLimitLayer { command, limit, rank, key: PerKey(key) }
    }
}

impl<P, R, F> RateLimitLayer<P, R, PerKey<F>> {
    /// Sets how many keys are tracked at once. Calls with further keys are rejected. The default is a million.
    ///
    /// # Panics
    ///
    /// If `keys` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.limit.max_keys = self.command.arg(Setting::RateLimitMaxKeys, keys);
        self
    }
}

impl<P, R, K> RateLimitLayer<P, R, K> {
    /// Makes the limit a token bucket: calls are earned evenly, and this many can be saved up.
    ///
    /// A burst of 1 spaces calls evenly. With a token bucket, one period can hold up to `calls` more than the quota.
    ///
    /// # Panics
    ///
    /// If `calls` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn burst(self, calls: usize) -> Self {
        let burst = self.command.arg(Setting::RateLimitBurst, calls);
        self.change(|spec| spec.burst = burst)
    }

    /// Lets a call wait for its turn, first come first served. By default no call waits.
    ///
    /// A call is rejected at once if its turn would come later than `max_wait`, or after its deadline.
    #[must_use]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.limit.max_wait = self.command.arg(Setting::RateLimitMaxWait, max_wait);
        self
    }

    /// Gives the limit a quota of its own, and lets settings address it as the command `command:name`.
    ///
    /// The command's own overrides of `rate_limit.*` then no longer apply to this limit, except for switching it off.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.command.state.tuning.mount_name(name);
        self.change(|spec| spec.name = Some(name.into()))
    }

    #[cfg(feature = "redis")]
    pub(crate) fn stored_in(self, store: std::sync::Arc<dyn super::ledger::Store>) -> Self {
        self.change(|spec| spec.store = Some(store))
    }

    fn change(mut self, change: impl FnOnce(&mut Spec)) -> Self {
        let mut spec = self.limit.quota.spec.clone();
        change(&mut spec);
        self.limit.quota = Quota::of(&self.command.state, spec);
        self
    }
}

impl<S: CloneService, P: Clone, R: Clone, K: Clone> Layer<S> for RateLimitLayer<P, R, K> {
    type Service = RateLimit<S, P, R, K>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P, R, K> Policy<S, Request> for RateLimitLayer<P, R, K>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
    R: Rank<Request>,
    K: KeyOf<Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = RateLimitStep<Inner<S, Request, P>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let state = &self.command.state;
        match self.limit.admit(state, self.key.key(&request), self.rank.of(&request, state), call.started()) {
            Admit::Now(Ok(receipt)) => RateLimitStep::Running { inner: Forward::start(inner, request), receipt },
            Admit::Now(Err(retry_after)) => RateLimitStep::Refused { retry_after },
            Admit::Later(admission) => RateLimitStep::wait(admission, Forward::later(inner.clone(), request), call),
        }
    }
}
