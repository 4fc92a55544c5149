use std::fmt;
use std::sync::Arc;

use tower::Service;
use tower_layer::Layer;

use super::carry::{self, Captured, Hook};
use super::job;
use super::mailbox::{Mailbox, Reply};
use super::step::{InterruptOn, Offloaded, ThreadPoolStep};
use super::{ThreadPool, ThreadPoolService};
use crate::call::{self, Call, Detached, Ending, Forward, Guarded, Inner, Policy, Resource};
use crate::command::Command;
use crate::layers::thread_pool::pool::{Full, Job};
use crate::outcome::Outcome;
use crate::protocol::{CloneService, Plain, SendProtocol};
use crate::settings::{Arg, Setting};

/// Runs calls on a [`ThreadPool`]. See the [module](super).
#[derive(Clone)]
pub struct ThreadPoolLayer<P = Plain> {
    command: Command<P>,
    pool: Option<ThreadPool>,
    interrupt: Arg,
    hooks: Option<Arc<[Hook]>>,
}

impl<P> ThreadPoolLayer<P> {
    /// Runs calls on this pool, unless a setting overrides it with another.
    #[must_use]
    pub fn new(command: &Command<P>, pool: &ThreadPool) -> Self {
        if !pool.name().is_empty() {
            command.arg(Setting::ThreadPoolName, pool.name());
        }
        Self::with(command, Some(pool.clone()))
    }

    /// Runs calls on the pool that the settings name.
    ///
    /// If they name none, the pool has the name of the command's group, or of the command if it has no group. If no
    /// pool of that name has been built, one is created from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        command.state.need_pool();
        Self::with(command, None)
    }

    fn with(command: &Command<P>, pool: Option<ThreadPool>) -> Self {
        Self { command: command.mount(Setting::ThreadPoolEnabled), pool, interrupt: Arg::NONE, hooks: None }
    }

    /// With `false`, a job that has started runs to its end even if nobody waits for it.
    #[must_use]
    pub fn interrupt(mut self, interrupt: bool) -> Self {
        self.interrupt = self.command.arg(Setting::ThreadPoolInterrupt, interrupt);
        self
    }

    /// Carries a value of your own to the pool's thread, such as a thread-local or a task-local.
    ///
    /// `capture` runs on the caller's thread. `restore` runs on the pool's thread each time the job is polled. It must
    /// set the value, run its second argument, and unset the value again, even after a panic. Call this method once for
    /// each value.
    ///
    /// ```
    /// # use tower_hystrix::{Registry, ThreadPoolLayer};
    /// tokio::task_local!(static TENANT: u32);
    ///
    /// # let users = Registry::new().command("users");
    /// let layer = ThreadPoolLayer::from_settings(&users).carry(
    ///     || TENANT.try_get().ok(),
    ///     |tenant, job| match tenant {
    ///         Some(tenant) => TENANT.sync_scope(*tenant, job),
    ///         None => job(),
    ///     },
    /// );
    /// ```
    #[must_use]
    pub fn carry<T: Send + 'static>(
        mut self,
        capture: impl Fn() -> T + Send + Sync + 'static,
        restore: impl Fn(&T, &mut dyn FnMut()) + Send + Sync + 'static,
    ) -> Self {
        self.hooks = Some(self.hooks().iter().cloned().chain([carry::hook(capture, restore)]).collect());
        self
    }

    fn hooks(&self) -> &[Hook] {
        self.hooks.as_deref().unwrap_or_default()
    }

    fn interrupt_on(&self) -> InterruptOn {
        let state = &self.command.state;
        match (
            state.tuning.is(Setting::ThreadPoolInterrupt, self.interrupt),
            state.is(Setting::ThreadPoolInterruptOnCancel),
        ) {
            (false, _) => InterruptOn::Nothing,
            (true, false) => InterruptOn::Timeout,
            (true, true) => InterruptOn::AnyDrop,
        }
    }
}

impl<S: CloneService, P: Clone> Layer<S> for ThreadPoolLayer<P> {
    type Service = ThreadPoolService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P> Policy<S, Request> for ThreadPoolLayer<P>
where
    S: Service<Request> + Clone + Send + 'static,
    Request: Send + 'static,
    P: SendProtocol<S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = ThreadPoolStep<Inner<S, Request, P>, Result<P::Response, P::Error>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let state = &self.command.state;
        if !state.is(Setting::ThreadPoolEnabled) {
            return ThreadPoolStep::Disabled { inner: Box::pin(Forward::start(inner, request)) };
        }
        let assigned = state.assigned_pool.load();
        let pool = match (assigned.as_deref(), &self.pool) {
            (Some(assigned), given) if assigned.beats_code || given.is_none() => &assigned.pool,
            (_, given) => given.as_ref().expect("a layer with no pool of its own has asked for one"),
        };

        let (interrupt_on, mut detached) = (self.interrupt_on(), Detached::new(call, Resource::Pool(pool.key())));
        if interrupt_on == InterruptOn::Nothing {
            // This job must run to its end, so the caller's deadline does not apply to it.
            detached.deadline = None;
        }
        let mailbox = Mailbox::new();
        let job = Job::new(call.started(), {
            let (inner, captured) = (inner.clone(), Captured::capture(self.hooks()));
            let reply = Reply::new(mailbox.clone());
            move |slot| Box::pin(job::run(detached.call::<S, Request, P>(inner, request), captured, reply, slot))
        });
        // A call from one of this pool's own jobs must not queue, because it could wait for that job for ever.
        match pool.submit(job, !call::is_inside(&Resource::Pool(pool.key()))) {
            Ok(handle) => ThreadPoolStep::Offloaded { job: Offloaded { handle: Some(handle), mailbox, interrupt_on } },
            Err(Full::Busy) => ThreadPoolStep::Full { ending: Ending::Returned(Outcome::PoolFull) },
            Err(Full::Abandoned) => ThreadPoolStep::Full { ending: Ending::PoolAbandoned },
        }
    }
}

impl<P> fmt::Debug for ThreadPoolLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolLayer")
            .field("command", &self.command)
            .field("pool", &self.pool)
            .finish_non_exhaustive()
    }
}
