use std::sync::Arc;
use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::RateLimit;
use super::bucket::{Bucket, Rate};
use crate::call::{Admitted, Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::error::ErrorKind;
use crate::layers::limit::priority::{Priority, Rank, Ranked, Unranked};
use crate::protocol::{CloneService, Plain, Protocol};
use crate::runtime::sync::Mutex;
use crate::settings::{Arg, Setting};

/// Limits how many calls start in a period of time. See the [module](super).
#[derive(Clone, Debug)]
pub struct RateLimitLayer<P = Plain, R = Unranked> {
    command: Command<P>,
    quota: Arc<Quota>,
    burst: Arg,
    rank: R,
}

/// What the layers of a command that were given one rate share.
#[derive(Debug)]
struct Quota {
    calls: Arg,
    period: Arg,
    bucket: Mutex<Bucket>,
}

impl<P> RateLimitLayer<P> {
    /// A limit of `calls` in each `period`.
    ///
    /// # Panics
    ///
    /// If either is zero, or `calls` is over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn new(command: &Command<P>, calls: usize, period: Duration) -> Self {
        Self::with(command, command.arg(Setting::RateLimitCalls, calls), command.arg(Setting::RateLimitPeriod, period))
    }

    /// A limit that comes from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        Self::with(command, Arg::NONE, Arg::NONE)
    }

    fn with(command: &Command<P>, calls: Arg, period: Arg) -> Self {
        let quotas = command.state.extension::<Mutex<Vec<Arc<Quota>>>>();
        let mut quotas = quotas.lock();
        let known = quotas.iter().find(|quota| (quota.calls, quota.period) == (calls, period)).cloned();
        let quota = known.unwrap_or_else(|| {
            let quota = Arc::new(Quota { calls, period, bucket: Mutex::default() });
            quotas.push(quota.clone());
            quota
        });
        Self { command: command.mount(Setting::RateLimitEnabled), quota, burst: Arg::NONE, rank: Unranked }
    }

    /// Sheds the calls that `rank` calls less important before the burst is used up. See [`Priority`].
    #[must_use]
    pub fn priority<F, Request>(self, rank: F) -> RateLimitLayer<P, Ranked<F>>
    where
        F: Fn(&Request) -> Priority + Clone,
    {
        let Self { command, quota, burst, .. } = self;
        RateLimitLayer { rank: Ranked::new(&command, rank), command, quota, burst }
    }
}

impl<P, R> RateLimitLayer<P, R> {
    /// Sets how many calls can be saved up. One spaces calls evenly. The default is one period's worth.
    ///
    /// # Panics
    ///
    /// If `calls` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn burst(mut self, calls: usize) -> Self {
        self.burst = self.command.arg(Setting::RateLimitBurst, calls);
        self
    }

    fn rate(&self) -> Rate {
        let tuning = &self.command.state.tuning;
        let calls = tuning.get(Setting::RateLimitCalls, self.quota.calls);
        let burst = Some(tuning.get(Setting::RateLimitBurst, self.burst)).filter(|burst| *burst > 0);
        Rate { calls, period: tuning.get(Setting::RateLimitPeriod, self.quota.period), burst: burst.unwrap_or(calls) }
    }
}

impl<S: CloneService, P: Clone, R: Clone> Layer<S> for RateLimitLayer<P, R> {
    type Service = RateLimit<S, P, R>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P, R> Policy<S, Request> for RateLimitLayer<P, R>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
    R: Rank<Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Admitted<Inner<S, Request, P>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let state = &self.command.state;
        if state.is(Setting::RateLimitEnabled) {
            let rate = self.rate();
            let allowed = self.rank.of(&request, state).share(rate.burst, &state.tuning);
            if let Err(retry_after) = self.quota.bucket.lock().take(call.started(), rate, allowed) {
                return Admitted::No { kind: ErrorKind::RateLimited, retry_after };
            }
        }
        Admitted::Yes { step: Forward::start(inner, request) }
    }
}
