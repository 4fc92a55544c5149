//! Both directions, over random traffic, deadlines, bursts and orders of layers, on paused time.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` search further.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use tokio::time::{sleep, timeout};
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::settings::Setting;
use tower_hystrix::{Registry, RequestContext, TimeoutLayer};

use super::has_opened;
use crate::support::stack::{Ending, Kind, Request, Stack, config, on_paused_time};

const MS: Duration = Duration::from_millis(1);

/// How a caller gives up.
#[derive(Clone, Copy, Debug)]
enum Leaving {
    Drops,
    /// It is the handler of another command, which has a timeout.
    Deadline,
    /// It never polls the call.
    Ignores,
}

#[derive(Clone, Debug)]
struct Setup {
    kinds: Vec<Kind>,
    limit: usize,
    queue: usize,
    /// Each call takes up to a quarter more or less.
    usual: Duration,
}

fn setups() -> impl Strategy<Value = Setup> {
    let others: Vec<_> = Kind::ALL.into_iter().filter(|kind| ![Kind::Breaker, Kind::Fault].contains(kind)).collect();
    let kinds = subsequence(others, 0..8).prop_map(|kinds| [kinds, vec![Kind::Breaker]].concat()).prop_shuffle();
    (kinds, 1..20_usize, select(vec![0, 0, 5, 100]), prop_oneof![0..20_u32, 20..300_u32])
        .prop_map(|(kinds, limit, queue, usual)| Setup { kinds, limit, queue, usual: usual * MS })
}

struct Rig {
    registry: Registry,
    stack: Stack,
    usual: Duration,
}

impl Rig {
    /// A dependency that has had a few successes. Health and the breaker keep their defaults.
    async fn warmed_up(setup: &Setup) -> Self {
        let registry = Registry::new();
        let pool = registry.thread_pool("db").inline().build().unwrap();
        let stack = Stack::new(&registry, "db", &pool, &setup.kinds, |_| {});
        stack.set(Setting::SemaphoreLimit, setup.limit);
        stack.set(Setting::PoolThreads, setup.limit);
        stack.set(Setting::SemaphoreQueue, setup.queue);
        stack.set(Setting::PoolQueue, setup.queue);
        let rig = Self { registry, stack, usual: setup.usual };
        for _ in 0..3 {
            rig.stack.call(Request::new(None, Ending::Answer).after(rig.latency())).await.unwrap();
        }
        rig
    }

    fn latency(&self) -> Duration {
        self.usual * fastrand::u32(75..=125) / 100
    }

    fn spawn(&self, ending: Ending, latency: Duration, leaving: Leaving, waits: Duration) {
        let request = Request::new(fastrand::bool().then(|| fastrand::u32(..4)), ending).after(latency);
        let (mut service, page) = (self.stack.service.clone(), self.registry.command("page"));
        tokio::spawn(RequestContext::new().scope(async move {
            match leaving {
                Leaving::Drops => drop(timeout(waits, service.call(request)).await),
                Leaving::Deadline => drop(TimeoutLayer::new(&page, waits).layer(service).oneshot(request).await),
                Leaving::Ignores => {
                    let _call = service.call(request);
                    sleep(waits).await;
                }
            }
        }));
    }
}

/// Bursts: how many callers, how they leave, after how many milliseconds, and the pause before the next burst.
fn bursts() -> impl Strategy<Value = Vec<(usize, Leaving, u32, u32)>> {
    let leaving = select(vec![Leaving::Drops, Leaving::Drops, Leaving::Deadline, Leaving::Deadline, Leaving::Ignores]);
    let pause = prop_oneof![4 => 0..50_u32, 2 => 50..2_000_u32, 1 => 10_000..4_000_000_u32];
    prop::collection::vec(
        (prop_oneof![1..4_usize, 20..80_usize], leaving, prop_oneof![1..400_u32, 400..3_000_u32], pause),
        1..16,
    )
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn dependency_that_answers_in_its_usual_time_never_has_an_error_whatever_callers_do(
        setup in setups(),
        bursts in bursts(),
    ) {
        on_paused_time(async {
            let rig = Rig::warmed_up(&setup).await;
            rig.stack.set(Setting::BreakerConsecutiveFailures, 1);
            for (callers, leaving, waits, pause) in bursts {
                (0..callers).for_each(|_| rig.spawn(Ending::Answer, rig.latency(), leaving, waits * MS));
                sleep(pause * MS).await;
            }
            sleep(10_000 * MS).await;
            assert!(!has_opened(&rig.registry, "db"), "{:?}", rig.stack.command.snapshot().lifetime);
        });
    }

    #[test]
    fn dependency_that_fails_or_hangs_has_its_circuit_opened_at_any_rate_of_calls(
        setup in setups(),
        hangs in any::<bool>(),
        leaving in select(vec![Leaving::Drops, Leaving::Deadline]),
        waits_longer in prop_oneof![Just(0), 0..1_000_u32],
        burst in prop_oneof![3 => Just(1), 1 => 2..40_usize],
        pause in prop_oneof![3 => 10..200_u32, 2 => 200..5_000_u32, 1 => 10_000..4_000_000_u32],
    ) {
        on_paused_time(async {
            let rig = Rig::warmed_up(&setup).await;
            let waits = (setup.usual * 3).max(100 * MS) + waits_longer * MS;
            // With a limit of one, a call may have to end before the next gets in. The rest is for the cache's entries.
            let rounds = 30 * (waits.as_millis() as u32 / pause + 2) + 2_000 / pause;
            for _ in 0..rounds {
                let latency = if hangs { Duration::from_hours(10_000) } else { rig.latency() };
                (0..burst).for_each(|_| rig.spawn(Ending::Fail, latency, leaving, waits));
                sleep(pause * MS).await;
                if rig.stack.command.circuit().state().is_open() {
                    return;
                }
            }
            panic!("the circuit stayed closed: {:?}", rig.stack.command.snapshot().lifetime);
        });
    }
}
