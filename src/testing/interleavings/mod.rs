//! Runs the real layers under shuttle, which can switch threads at each lock, atomic operation, park and spawn.
//!
//! `.ci/checks/interleavings` runs these tests. A lost wake-up shows as a deadlock. Shuttle treats every atomic as
//! sequentially consistent, so the tests do not check memory orderings.

mod caches;
mod circuit;
mod permits;
mod pool;
mod window;

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, future, thread};
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt, service_fn};

use crate::error::{Error, ErrorKind};

const SEED: u64 = 0x5eed;
const MAX_THREADS: usize = 32;

/// Replaces `thread_local::ThreadLocal`, which would see all of shuttle's threads as the same thread.
pub(crate) struct ThreadLocal<T>([OnceLock<T>; MAX_THREADS]);

impl<T> ThreadLocal<T> {
    pub(crate) fn new() -> Self {
        Self([const { OnceLock::new() }; MAX_THREADS])
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.0[usize::from(thread::current().id())].get()
    }

    pub(crate) fn get_or(&self, make: impl FnOnce() -> T) -> &T {
        self.0[usize::from(thread::current().id())].get_or_init(make)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(OnceLock::get)
    }
}

/// Runs the scenario on a paused clock, under random schedules and then under schedules that favour rare races.
fn explore(scenario: impl Fn() + Clone + Send + Sync + 'static) {
    let schedules = std::env::var("SCHEDULES").map_or(300, |count| count.parse().expect("SCHEDULES is a number"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _entered = runtime.enter();
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    Runner::new(RandomScheduler::new_from_seed(SEED, schedules), config.clone()).run(scenario.clone());
    Runner::new(PctScheduler::new_from_seed(SEED, 3, schedules), config).run(scenario);
}

fn advance(by: Duration) {
    // The clock moves in the first poll.
    tokio::time::advance(by).now_or_never();
}

/// Runs `work` for each of `0..count`, each on a thread of its own.
fn race<T: Send + 'static>(count: u64, work: impl FnOnce(u64) -> T + Clone + Send + 'static) -> Vec<T> {
    let spawn = |index| {
        let work = work.clone();
        thread::spawn(move || work(index))
    };
    let threads: Vec<_> = (0..count).map(spawn).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

fn call<S: Service<R, Error = Error>, R>(service: S, request: R) -> Result<S::Response, ErrorKind> {
    future::block_on(service.oneshot(request)).map_err(|error| error.kind())
}

/// Makes a service that yields in the middle of each call, and counts its calls. Shuttle does not see the counters.
#[derive(Clone, Default)]
struct CallCounter(Arc<[AtomicU64; 3]>);

impl CallCounter {
    /// Returns the service, which answers each call with that call's number, starting at 1.
    fn service(&self) -> BoxCloneSyncService<(), u64, Infallible> {
        struct InFlightGuard(CallCounter);
        impl Drop for InFlightGuard {
            fn drop(&mut self) {
                self.0.0[1].fetch_sub(1, Relaxed);
            }
        }
        let counter = self.clone();
        BoxCloneSyncService::new(service_fn(move |()| {
            let [calls, inside, peak] = &*counter.0;
            let number = calls.fetch_add(1, Relaxed) + 1;
            peak.fetch_max(inside.fetch_add(1, Relaxed) + 1, Relaxed);
            let in_flight = InFlightGuard(counter.clone());
            async move {
                let _in_flight = in_flight;
                future::yield_now().await;
                Ok(number)
            }
        }))
    }

    fn calls(&self) -> u64 {
        self.0[0].load(Relaxed)
    }

    fn peak(&self) -> u64 {
        self.0[2].load(Relaxed)
    }
}
