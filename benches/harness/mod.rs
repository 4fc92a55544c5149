//! Times services side by side. Contenders take turns in short rounds, so that noise falls on all alike.

use std::fmt::Debug;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;
use tower::{Service, ServiceExt};

const ROUNDS: usize = 41;
const ROUND: Duration = Duration::from_millis(5);
const TASKS: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// One task, and the service answers at once.
    A,
    /// 64 tasks on 2 workers, the stack cloned for each call as axum does, and the service suspends once.
    B,
}

/// The service under every stack. It answers with its request.
#[derive(Clone, Copy, Debug)]
pub struct Echo(pub Load);

pub struct Echoing {
    request: u64,
    suspend: bool,
}

impl Service<u64> for Echo {
    type Response = u64;
    type Error = std::fmt::Error;
    type Future = Echoing;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: u64) -> Echoing {
        Echoing { request: black_box(request), suspend: self.0 == Load::B }
    }
}

impl Future for Echoing {
    type Output = Result<u64, std::fmt::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if std::mem::take(&mut self.suspend) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(black_box(Ok(self.request)))
    }
}

type Round = Box<dyn FnMut(&Runtime, u64) -> Duration>;

/// One line of a table.
pub struct Contender {
    name: &'static str,
    round: Round,
}

impl Contender {
    /// `is_right` checks every result against its request.
    pub fn new<S>(
        name: &'static str,
        load: Load,
        service: S,
        is_right: impl Fn(u64, &Result<S::Response, S::Error>) -> bool + Copy + Send + 'static,
    ) -> Self
    where
        S: Service<u64, Future: Send, Response: Debug + Send, Error: Debug + Send> + Clone + Send + 'static,
    {
        let task = move |mut service: S, calls: u64| async move {
            for request in 0..calls {
                let result = if load == Load::A {
                    poll_fn(|cx| service.poll_ready(cx)).await.expect("ready");
                    service.call(request).await
                } else {
                    service.clone().oneshot(request).await
                };
                assert!(is_right(request, &result), "{name}: {result:?}");
            }
        };
        let tasks = if load == Load::A { 1 } else { TASKS };
        Self::timing(name, move |runtime, calls| {
            runtime.block_on(async {
                let start = Instant::now();
                let tasks: Vec<_> = (0..tasks).map(|_| tokio::spawn(task(service.clone(), calls / tasks))).collect();
                for task in tasks {
                    task.await.expect("every result is right");
                }
                start.elapsed()
            })
        })
    }

    /// A service that must give each request back.
    pub fn echoing<S>(name: &'static str, load: Load, service: S) -> Self
    where
        S: Service<u64, Future: Send, Response = u64, Error: Debug + Send> + Clone + Send + 'static,
    {
        Self::new(name, load, service, |request, result| result.as_ref().is_ok_and(|answer| *answer == request))
    }

    /// `round` does that many operations, and says how long they took.
    pub fn timing(name: &'static str, round: impl FnMut(&Runtime, u64) -> Duration + 'static) -> Self {
        Self { name, round: Box::new(round) }
    }

    /// For an operation that stands for this many calls.
    #[allow(dead_code, reason = "not every benchmark has one")]
    pub fn each_of(mut self, calls: u64) -> Self {
        Self::timing(self.name, move |runtime, count| {
            let operations = (count / calls).max(1).next_multiple_of(TASKS);
            (self.round)(runtime, operations).mul_f64(count as f64 / (operations * calls) as f64)
        })
    }
}

/// The median nanoseconds of wall time for one call of each contender.
pub struct Timings(Vec<(&'static str, f64)>);

impl Timings {
    pub fn of(&self, name: &str) -> f64 {
        self.0.iter().find(|(known, _)| *known == name).unwrap_or_else(|| panic!("no contender {name}")).1
    }

    pub fn rows(&self) -> &[(&'static str, f64)] {
        &self.0
    }
}

pub fn runtime(load: Load) -> Runtime {
    let mut builder = if load == Load::A { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(2).enable_all().build().expect("a runtime")
}

pub fn race(load: Load, contenders: impl FnOnce(Load) -> Vec<Contender>) -> Timings {
    let runtime = runtime(load);
    let mut contenders = runtime.block_on(async { contenders(load) });
    let calls: Vec<u64> = contenders
        .iter_mut()
        .map(|contender| {
            let mut calls = TASKS * 2;
            while (contender.round)(&runtime, calls).min((contender.round)(&runtime, calls)) < ROUND {
                calls *= 2;
            }
            calls
        })
        .collect();
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for ((contender, &calls), samples) in contenders.iter_mut().zip(&calls).zip(&mut samples) {
            samples.push((contender.round)(&runtime, calls).as_secs_f64() * 1e9 / calls as f64);
        }
    }
    Timings(contenders.iter().zip(samples).map(|(contender, samples)| (contender.name, median(samples))).collect())
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Whether the command line asks for this section. With no filter, it asks for all.
pub fn is_wanted(section: &str) -> bool {
    let filters: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    filters.is_empty() || filters.iter().any(|filter| section.contains(filter))
}

/// Races the contenders under both loads and prints them, unless the section is filtered out.
pub fn table(section: &str, contenders: impl Fn(Load) -> Vec<Contender>) -> Option<[Timings; 2]> {
    if !is_wanted(section) {
        return None;
    }
    let [a, b] = [Load::A, Load::B].map(|load| race(load, &contenders));
    println!("\n{:<62} {:>9} {:>9}", format!("{section}, ns per call"), "A", "B");
    for (name, nanos) in a.rows() {
        println!("  {name:<60} {nanos:>9.1} {:>9.1}", b.of(name));
    }
    Some([a, b])
}
