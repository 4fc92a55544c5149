use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use shuttle::future::block_on;
use shuttle::sync::Barrier;
use tower::{Layer, Service, service_fn};

use super::{CallCounter, advance, call, explore, race};
use crate::command::registry::Registry;
use crate::layers::thread_pool::offload::{ThreadPoolLayer, blocking_fn};
use crate::settings::{Scope, Setting};
use crate::testing::assert_idle;

const MINUTE: Duration = Duration::from_mins(1);

fn pool(registry: &Registry, threads: usize, queue: usize, keep_alive: Duration) -> ThreadPoolLayer {
    let pool = registry.thread_pool("db").threads(threads).queue(queue).keep_alive(keep_alive).build().unwrap();
    ThreadPoolLayer::new(&registry.command("db"), &pool)
}

#[test]
fn jobs_that_wait_for_each_other_all_get_a_thread() {
    // With no pause the clock stands still, so the pool sees only very short jobs at a high rate.
    for pause in [Duration::ZERO, Duration::from_secs(1)] {
        explore(move || {
            let meet = blocking_fn(move |barrier: Arc<Barrier>| {
                barrier.wait();
                advance(pause);
                Ok::<_, Infallible>(())
            });
            let mut service = pool(&Registry::new(), 3, 0, MINUTE).layer(meet);
            for _ in 0..2 {
                let barrier = Arc::new(Barrier::new(3));
                let calls = [(); 3].map(|()| service.call(barrier.clone()));
                assert!(calls.map(block_on).iter().all(Result::is_ok));
            }
        });
    }
}

#[test]
fn racing_callers_are_admitted_exactly() {
    explore(|| {
        let (registry, counter) = (Registry::new(), CallCounter::default());
        let service = pool(&registry, 1, 1, MINUTE).layer(counter.service());
        let answered = race(3, move |_| call(service, ())).iter().flatten().count() as u64;
        let counts = registry.snapshot().pools[0].lifetime;
        assert!(answered >= 2 && counter.peak() == 1);
        assert_eq!((counts.started, counts.completed, counts.rejected), (answered, answered, 3 - answered));
        assert_idle(&registry.command("db"));
    });
}

#[test]
fn a_thread_that_is_leaving_or_falling_asleep_strands_no_job() {
    for keep_alive in [Duration::ZERO, MINUTE] {
        explore(move || {
            let service = pool(&Registry::new(), 1, 0, keep_alive).layer(CallCounter::default().service());
            assert_eq!([(); 3].map(|()| call(service.clone(), ())), [Ok(1), Ok(2), Ok(3)]);
        });
    }
}

#[test]
fn a_caller_that_leaves_at_any_moment_frees_the_thread() {
    explore(|| {
        let layer = pool(&Registry::new(), 1, 1, MINUTE);
        let hung = layer.layer(service_fn(|()| pending::<Result<(), Infallible>>())).call(());
        let next = layer.layer(CallCounter::default().service()).call(());
        drop(hung);
        assert!(block_on(next).is_ok());
    });
}

#[test]
fn resizing_strands_no_job() {
    explore(|| {
        let registry = Registry::new();
        let service = pool(&registry, 2, 2, MINUTE).layer(CallCounter::default().service());
        race(4, move |index| match index {
            0 => registry.source("test").set(Scope::pool("db"), Setting::PoolThreads, 1).unwrap(),
            _ => assert!(call(service, ()).is_ok()),
        });
    });
}
