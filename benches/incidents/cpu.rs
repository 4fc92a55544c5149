//! Handlers that compute. The contenders take turns, since each needs the whole machine.

use std::cell::Cell;
use std::hint::black_box;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use axum::response::IntoResponse;
use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};
use tower::Layer;
use tower_hystrix::{AdaptiveLimitLayer, CircuitBreakerLayer, Registry, TimeoutLayer};

use crate::contenders::{ALL, Contender, TIMEOUT, boxed};
use crate::load::{self, Call, Callers, arrivals};
use crate::net::{self, Http, Server, handler};
use crate::score::{count, during, p99, percent, recovery, row};

/// Calls are scored from here on, once the queues have formed.
const SETTLED: f64 = 2.0;
const OVERLOAD_ENDS: f64 = 5.0;

/// A fixed amount of work, so that a thread which the system stops gets none done meanwhile.
fn compute(steps: u64) {
    black_box((0..steps).fold(1_u64, |state, step| black_box(state.wrapping_mul(31) ^ step)));
}

static STEPS_PER_MILLISECOND: LazyLock<f64> = LazyLock::new(|| {
    let time = |_| {
        let start = Instant::now();
        compute(500_000);
        start.elapsed()
    };
    500.0 / (0..20).map(time).min().expect("some rounds").as_secs_f64()
});

/// In calls a second.
#[derive(Clone, Copy)]
struct Capacity {
    measured: f64,
    with_whole_cores: f64,
}

#[derive(Clone, Copy)]
pub struct Computing {
    pub millis: u32,
    pub workers: usize,
    pub is_http2: bool,
    /// Whether the handler first waits 5 ms, as for a database.
    pub awaits: bool,
}

impl Computing {
    pub fn route(self) -> Http {
        let steps = (*STEPS_PER_MILLISECOND * f64::from(self.millis)) as u64;
        handler(move |_| async move {
            if self.awaits {
                sleep(Duration::from_millis(5)).await;
            }
            compute(steps);
            Ok("a".into_response())
        })
    }

    /// The share of some seconds for which the workers had a core or needed none. The load takes some of the machine.
    async fn availability(self, server: &Server, from: Instant, seconds: f64) -> f64 {
        sleep_until(from).await;
        let (start, before) = (Instant::now(), server.seconds_without_a_core());
        sleep(Duration::from_secs_f64(seconds)).await;
        1.0 - (server.seconds_without_a_core() - before) / start.elapsed().as_secs_f64() / self.workers as f64
    }

    /// What an unguarded server answers for callers who each wait for their last answer.
    async fn capacity(self) -> Capacity {
        let server = Server::start(self.workers, || Self { awaits: false, ..self }.route());
        let (start, calls) = (Instant::now(), Cell::new(0));
        let caller = |_| async {
            let client = net::client(self.is_http2);
            while start.elapsed() < TIMEOUT {
                load::call(&client, server.address).await.expect("an answer");
                calls.set(calls.get() + 1);
            }
        };
        let (_, availability) =
            tokio::join!(join_all((0..8 * self.workers).map(caller)), self.availability(&server, start, 1.0));
        let measured = f64::from(calls.get()) / start.elapsed().as_secs_f64();
        Capacity { measured, with_whole_cores: measured / availability }
    }

    /// Gives the calls, and the workers' availability while they were scored.
    async fn run(self, guard: impl FnOnce(Http) -> Http, due: &[f64], scored: Range<f64>) -> (Vec<Call>, f64) {
        let server = Server::start(self.workers, || guard(self.route()));
        let callers = Callers { patience: TIMEOUT, is_http2: self.is_http2 };
        // The last server may still be finishing a batch.
        let start = Instant::now() + Duration::from_millis(300);
        let from = start + Duration::from_secs_f64(scored.start);
        tokio::join!(
            callers.run(server.address, start, due),
            self.availability(&server, from, scored.end - scored.start)
        )
    }

    /// Three times the capacity, and then 70% of it for `calm` seconds.
    async fn overload(self, guard: impl FnOnce(Http) -> Http, capacity: Capacity, calm: f64) -> String {
        let mut due = arrivals(3.0 * capacity.measured, OVERLOAD_ENDS);
        due.extend(arrivals(0.7 * capacity.measured, calm).iter().map(|due| due + OVERLOAD_ENDS));
        let (calls, availability) = self.run(guard, &due, SETTLED..OVERLOAD_ENDS).await;
        eprintln!("  the workers had a core for {:.0}% of the time", 100.0 * availability);
        let scored = during(&calls, &(SETTLED..OVERLOAD_ENDS));
        let answered = count(&scored, Call::is_answered) as f64 / (OVERLOAD_ENDS - SETTLED);
        let cell = format!("{:.0}%, {}", 100.0 * answered / (capacity.with_whole_cores * availability), p99(&scored));
        let is_well = |calls: &[Call]| percent(calls, Call::is_answered) >= 90.0;
        if calm > 0.0 {
            format!("{cell}, {}", recovery(&calls, &(OVERLOAD_ENDS..OVERLOAD_ENDS + calm), is_well))
        } else {
            cell
        }
    }

    async fn unanswered_at_70_percent(self, guard: impl FnOnce(Http) -> Http, capacity: Capacity) -> String {
        let (calls, _) = self.run(guard, &arrivals(0.7 * capacity.measured, 2.0), 0.0..2.0).await;
        format!("{} of {}", count(&calls, |call| !call.is_answered()), calls.len())
    }

    fn name(self) -> String {
        let Self { millis, workers, is_http2, awaits } = self;
        let (version, awaits) = (1 + u8::from(is_http2), if awaits { " after an await" } else { "" });
        format!("{millis} ms{awaits}, HTTP/{version}, {workers} {}", if workers == 1 { "worker" } else { "workers" })
    }
}

fn semaphore(route: Http) -> Http {
    Contender::Hystrix.route(&Registry::new(), route)
}

fn adaptive(route: Http) -> Http {
    let command = Registry::new().http_server("route");
    let timeout = TimeoutLayer::new(&command, TIMEOUT);
    boxed((CircuitBreakerLayer::new(&command), AdaptiveLimitLayer::new(&command), timeout).layer(route))
}

pub async fn table(is_wanted: impl Fn(&str) -> bool) {
    let usual = Computing { millis: 10, workers: 1, is_http2: false, awaits: false };
    for server in [usual, Computing { is_http2: true, ..usual }, Computing { awaits: true, ..usual }] {
        let name = format!("CPU-bound overload, {}", server.name());
        if is_wanted(&name) {
            let (capacity, mut cells) = (server.capacity().await, Vec::new());
            for contender in ALL {
                cells.push(server.overload(|route| contender.route(&Registry::new(), route), capacity, 3.0).await);
            }
            row(&name, &cells);
        }
    }

    let shapes = [(false, 1), (false, 2), (true, 1), (true, 2)];
    let sized = |millis| shapes.map(|(is_http2, workers)| Computing { millis, workers, is_http2, awaits: false });
    let servers = [1, 5, 20].into_iter().flat_map(sized).chain([Computing { awaits: true, ..usual }]);
    for (index, server) in servers.filter(|server| is_wanted(&format!("Handlers of {}", server.name()))).enumerate() {
        if index == 0 {
            println!(
                "\n| Handlers | Capacity | Semaphore | Adaptive | Shed at 70%: semaphore | adaptive |\n|---|---|---|---|---|---|"
            );
        }
        let capacity = server.capacity().await;
        let cells = [
            format!("{:.0}/s", capacity.with_whole_cores),
            server.overload(semaphore, capacity, 0.0).await,
            server.overload(adaptive, capacity, 0.0).await,
            server.unanswered_at_70_percent(semaphore, capacity).await,
            server.unanswered_at_70_percent(adaptive, capacity).await,
        ];
        row(&server.name(), &cells);
    }
}
