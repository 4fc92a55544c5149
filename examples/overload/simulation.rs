//! A server with limited workers and a queue, and callers that arrive at random, on tokio's paused clock.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tower::Service;

/// The number of clock steps in one service time.
const STEPS: u32 = 20;

/// How much work a call is, in service times.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// From 0.8 to 1.2.
    Even,
    /// Exponential, with a mean of 1.
    Varied,
    /// Like `Even`, but 2% of calls take twenty times as long.
    Stragglers,
    /// Four times `Even`.
    #[allow(dead_code, reason = "the tests use it")]
    Heavy,
}

impl Work {
    fn draw(self, rng: &mut Rng) -> f64 {
        match self {
            Self::Varied => exponential(rng),
            Self::Stragglers if rng.f64() < 0.02 => 20.0 * Self::Even.draw(rng),
            Self::Heavy => 4.0 * Self::Even.draw(rng),
            Self::Even | Self::Stragglers => 0.8 + 0.4 * rng.f64(),
        }
    }
}

fn exponential(rng: &mut Rng) -> f64 {
    -(1.0 - rng.f64()).ln()
}

/// A stretch of time in which the server and the load stay the same.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    /// In service times.
    pub length: u32,
    /// Calls that arrive in one service time.
    pub load: f64,
    pub workers: usize,
    pub work: Work,
    /// The share of calls that fail once their work is done.
    pub failing: f64,
}

/// What became of the calls that arrived in one phase.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub offered: usize,
    /// The latency of each good answer, in service times.
    pub answers: Vec<f64>,
    /// Requests that reached the server.
    pub attempts: usize,
}

impl Tally {
    pub fn p99(&self) -> f64 {
        let mut answers = self.answers.clone();
        answers.sort_unstable_by(f64::total_cmp);
        answers.get(answers.len() * 99 / 100).copied().unwrap_or(f64::NAN)
    }
}

type Reply = oneshot::Sender<Result<(), &'static str>>;

#[derive(Default)]
struct Floor {
    queue: VecDeque<Reply>,
    queue_length: usize,
    /// Each job and its remaining steps. Like most servers, this one finishes a job even if its caller has left.
    running: Vec<(u32, Reply)>,
    attempts: usize,
}

/// The simulated server. Its queue holds twenty calls for each of its initial workers.
#[derive(Clone, Default)]
pub struct Server(Arc<Mutex<Floor>>);

impl Service<()> for Server {
    type Response = ();
    type Error = &'static str;
    type Future = BoxFuture<'static, Result<(), &'static str>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (): ()) -> Self::Future {
        let (reply, answer) = oneshot::channel();
        let mut floor = self.0.lock().unwrap();
        floor.attempts += 1;
        if floor.queue.len() < floor.queue_length {
            floor.queue.push_back(reply);
        }
        answer.map(|answer| answer.unwrap_or(Err("the queue is full"))).boxed()
    }
}

impl Floor {
    fn start_jobs(&mut self, phase: &Phase, rng: &mut Rng) {
        while self.running.len() < phase.workers
            && let Some(reply) = self.queue.pop_front()
        {
            self.running.push((((phase.work.draw(rng) * f64::from(STEPS)).round() as u32).max(1), reply));
        }
    }

    fn work_one_step(&mut self, phase: &Phase, rng: &mut Rng) {
        let is_done = |(left, _): &mut (u32, Reply)| {
            *left -= 1;
            *left == 0
        };
        for (_, reply) in self.running.extract_if(.., is_done) {
            let _ = reply.send(if rng.f64() < phase.failing { Err("failed") } else { Ok(()) });
        }
    }
}

/// Wraps the server in `guard`, and runs the phases against it on a new runtime.
pub fn simulate<S: Service<(), Response = ()>>(
    service_time: Duration,
    phases: &[Phase],
    seed: u64,
    guard: impl FnOnce(Server) -> S,
) -> Vec<Tally> {
    // The layers draw their jitter from this thread's generator.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let server = Server::default();
    let play = play(guard(server.clone()), &server, service_time, phases, Rng::with_seed(seed));
    runtime.block_on(tokio::task::unconstrained(play))
}

async fn play<S: Service<(), Response = ()>>(
    mut service: S,
    server: &Server,
    service_time: Duration,
    phases: &[Phase],
    mut rng: Rng,
) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); phases.len()];
    let mut calls = FuturesUnordered::new();
    let floor = || server.0.lock().unwrap();
    floor().queue_length = phases[0].workers * 20;
    for (at, phase) in phases.iter().enumerate() {
        let (arrivals_end, mut next_arrival) = (phase.length * STEPS, 0.0);
        for step in 0.. {
            // The last phase goes on until its calls have ended.
            if step >= arrivals_end && (at + 1 < phases.len() || calls.is_empty()) {
                break;
            }
            let now = Instant::now();
            while step < arrivals_end && next_arrival <= f64::from(step) {
                next_arrival += exponential(&mut rng) * f64::from(STEPS) / phase.load;
                tallies[at].offered += 1;
                let _ = poll_fn(|cx| service.poll_ready(cx)).await;
                let mut call = Box::pin(service.call(()));
                // The server never answers at once, so a call that is already ready was rejected.
                if call.as_mut().now_or_never().is_none() {
                    calls.push(call.map(move |answer| (at, now, answer.is_ok())));
                }
            }
            floor().start_jobs(phase, &mut rng);
            tokio::time::advance(service_time / STEPS).await;
            floor().work_one_step(phase, &mut rng);
            while let Some((at, started, is_ok)) = calls.next().now_or_never().flatten() {
                tallies[at].answers.extend(is_ok.then(|| started.elapsed().div_duration_f64(service_time)));
            }
        }
        tallies[at].attempts = std::mem::take(&mut floor().attempts);
    }
    tallies
}
