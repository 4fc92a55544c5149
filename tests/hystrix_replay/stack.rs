//! A Hystrix command and collapser, built from this crate's layers with no arguments but the settings.

use std::fmt;
use std::sync::{Arc, Mutex};

use futures::TryFutureExt;
use serde::Deserialize;
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::{
    Collapser, Command, Error, FallbackLayer, Registry, RequestCacheLayer, RequestContext, StandardLayer, TimeoutLayer,
    Verdict,
};

use super::pace::Clock;
use super::record::{Fields, Notes};
use super::scenario::{Batch, BatchScope, Ending, Work};
use super::words;

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Standard,
    TimeoutOutsideFallback,
}

#[derive(Clone)]
pub struct Job {
    pub id: String,
    pub work: Work,
    pub fallback: Option<Work>,
    pub cache_key: Option<String>,
    pub clock: Clock,
    pub notes: Notes,
}

#[derive(Clone)]
pub struct Answer {
    pub from: String,
    pub by_fallback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Broke {
    Service,
    Request,
    Item,
}

impl fmt::Display for Broke {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the scenario says that the {self:?} is at fault")
    }
}

impl std::error::Error for Broke {}

impl Job {
    async fn perform(&self, work: Work, by_fallback: bool) -> Result<Answer, Broke> {
        self.clock.spend(work.ms).await;
        match work.result {
            Ending::Ok => Ok(Answer { from: self.id.clone(), by_fallback }),
            Ending::Fail => Err(Broke::Service),
            Ending::BadRequest => Err(Broke::Request),
        }
    }

    async fn run(self) -> Result<Answer, Broke> {
        self.notes.set("ran", true);
        self.notes.set("work_start_ms", self.clock.now_ms());
        let mut running = Running { job: &self, aborted: true };
        let result = self.perform(self.work, false).await;
        running.aborted = false;
        result
    }
}

struct Running<'a> {
    job: &'a Job,
    aborted: bool,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.job.notes.set("work_end_ms", self.job.clock.now_ms());
        self.job.notes.set("work_aborted", self.aborted);
    }
}

pub type Boxed<Request> = BoxCloneSyncService<Request, Answer, Error>;
type Cache<Request> = RequestCacheLayer<fn(&Request) -> Option<String>, String>;

/// An argument for the collapser, and its cache key.
pub type Submission = (String, Option<String>);

#[derive(Clone)]
pub struct Stack {
    pub command: Command,
    pub call_cache: Cache<Job>,
    pub submission_cache: Cache<Submission>,
    with_fallback: Boxed<Job>,
    without_fallback: Boxed<Job>,
}

impl Stack {
    pub fn new(registry: &Registry, order: Order) -> Self {
        let command = registry.command("replay").count_rejections(true).classify_errors(|broke: &Broke| match broke {
            Broke::Request => Verdict::BadRequest,
            Broke::Service | Broke::Item => Verdict::Failure,
        });
        let pool = registry.thread_pool("replay").inline().build().unwrap();
        let guarded = StandardLayer::from_settings(&command).breaker(|breaker| breaker.low_traffic(false));
        let guarded = Boxed::new(guarded.thread_pool(&pool).layer(service_fn(Job::run)));

        let fallback = FallbackLayer::with_request(&command, Job::clone, |_, job: Job| async move {
            job.notes.set("fallback_ran", true);
            Ok(job.perform(job.fallback.unwrap(), true).await?)
        });
        let mut covered = Boxed::new(fallback.layer(guarded.clone()));
        if order == Order::TimeoutOutsideFallback {
            covered = Boxed::new(TimeoutLayer::from_settings(&command).layer(covered));
        }

        let call_cache = Cache::new(&command, |job: &Job| job.cache_key.clone()).keep_failures(true);
        let submission_cache = Cache::new(&registry.command("submissions"), |(_, key): &Submission| key.clone());
        let [with_fallback, without_fallback] = [covered, guarded].map(|inner| Boxed::new(call_cache.layer(inner)));
        Self {
            command,
            call_cache,
            submission_cache: submission_cache.keep_failures(true),
            with_fallback,
            without_fallback,
        }
    }

    pub fn service_for(&self, job: &Job) -> Boxed<Job> {
        if job.fallback.is_some() { &self.with_fallback } else { &self.without_fallback }.clone()
    }

    pub fn collapser(&self, batch: Batch, clock: Clock, sent: Batches) -> Boxed<Submission> {
        let (stack, scope) = (self.clone(), batch.scope);
        let service = service_fn(move |args: Vec<String>| {
            sent.note(&args, &clock);
            let Batch { work, fallback, omit, item_error, .. } = batch.clone();
            let (id, clock, notes) = (String::new(), clock.clone(), Notes::default());
            let job = Job { id, work, fallback, cache_key: None, clock, notes };
            stack.service_for(&job).oneshot(job).map_ok(move |Answer { by_fallback, .. }| {
                let item = |arg: String| match &item_error {
                    Some(failing) if *failing == arg => (arg, Err(Broke::Item)),
                    _ => (arg.clone(), Ok(Answer { from: arg, by_fallback })),
                };
                args.into_iter().filter(|arg| !omit.contains(arg)).map(item).collect::<Vec<_>>()
            })
        });
        let collapser = Collapser::with_item_errors(&self.command, service);
        let collapser = if scope == BatchScope::Global { collapser.global() } else { collapser };
        let layers = ServiceBuilder::new()
            // The cache is another command's layer, and so has the collapser's error as its source.
            .map_err(|error: Error| error.downcast_ref::<Error>().unwrap_or(&error).clone())
            .layer(self.submission_cache.clone())
            .map_request(|(arg, _): Submission| arg);
        Boxed::new(layers.service(collapser))
    }
}

/// Each batch that was sent, with the context and the place in its log where its events will be.
#[derive(Clone, Default)]
pub struct Batches(Arc<Mutex<Vec<(Notes, RequestContext, usize)>>>);

impl Batches {
    fn note(&self, args: &[String], clock: &Clock) {
        let (notes, context) = (Notes::default(), RequestContext::current().unwrap_or_default());
        notes.set("args", args);
        notes.set("start_ms", clock.now_ms());
        let entry = context.log().entries.len().saturating_sub(1);
        self.0.lock().unwrap().push((notes, context, entry));
    }

    pub fn read(&self) -> Vec<Fields> {
        let read = |(notes, context, entry): (Notes, RequestContext, usize)| {
            if let Some(entry) = context.log().entries.get(entry) {
                notes.add_events(entry.outcomes.iter().copied().map(words::outcome).collect());
                notes.add_events(entry.actions.iter().copied().map(words::action).collect());
            }
            notes.read()
        };
        self.0.lock().unwrap().drain(..).map(read).collect()
    }
}
