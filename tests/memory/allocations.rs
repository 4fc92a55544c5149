//! What calls and commands ask of the heap.

use std::future::{Ready, ready};
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use stats_alloc::Region;
use tokio::time::advance;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::{
    CacheLayer, Command, Error, ErrorKind, FallbackLayer, Registry, SpanLayer, StandardLayer, TimeoutLayer,
};

use crate::support::process::in_own_process;
use crate::{HEAP, live_bytes};

const HOUR: Duration = Duration::from_hours(1);
const COMMAND_BUDGET: usize = 36 * 1_024;

fn echo(id: u32) -> Ready<Result<u32, std::fmt::Error>> {
    ready(Ok(id))
}

/// The fewest of a few rounds, since the first sets things up and the test harness has a thread of its own.
fn allocations_in_1000(mut call: impl FnMut()) -> usize {
    let rounds = (0..4).map(|_| {
        let region = Region::new(HEAP);
        (0..1_000).for_each(|_| call());
        region.change().allocations + region.change().reallocations
    });
    rounds.min().unwrap()
}

fn now<S: Service<u32, Response = u32, Error = Error> + Clone>(service: &S) -> Result<u32, ErrorKind> {
    service.clone().oneshot(7).now_or_never().unwrap().map_err(|error| error.kind())
}

fn successes_and_rejections_allocate_once() {
    let users = Registry::new().command("users");
    let mut bare = StandardLayer::new(&users, 1, HOUR).layer(service_fn(echo));
    let covered = FallbackLayer::value(&users, 0).layer(bare.clone());
    assert_eq!(allocations_in_1000(|| assert_eq!(now(&covered), Ok(7))), 1_000);

    let traced = SpanLayer::new(&users).layer(bare.clone());
    assert_eq!(allocations_in_1000(|| assert_eq!(now(&traced), Ok(7))), 1_000);

    let held = bare.call(1);
    assert_eq!(allocations_in_1000(|| assert_eq!(now(&bare), Err(ErrorKind::SemaphoreFull))), 1_000);
    drop(held);

    users.circuit().trip();
    assert_eq!(allocations_in_1000(|| assert_eq!(now(&bare), Err(ErrorKind::CircuitOpen))), 1_000);
    assert_eq!(allocations_in_1000(|| assert_eq!(now(&covered), Ok(0))), 1_000);
}

fn a_call_that_waits_under_a_timeout_allocates_once() {
    let suspends = service_fn(|id: u32| {
        let mut polls = 0;
        std::future::poll_fn(move |_| {
            polls += 1;
            if polls == 1 { std::task::Poll::Pending } else { echo(id).into_inner().into() }
        })
    });
    let mut service = StandardLayer::new(&Registry::new().command("users"), 1, HOUR).layer(suspends);
    let call = || {
        let mut call = pin!(service.call(7));
        assert!(call.as_mut().now_or_never().is_none());
        assert_eq!(call.now_or_never().unwrap().unwrap(), 7);
    };
    assert_eq!(allocations_in_1000(call), 1_000);
}

fn a_cache_hit_allocates_once() {
    let service =
        CacheLayer::new(&Registry::new().command("users"), HOUR, |id: &u32| Some(*id)).layer(service_fn(echo));
    assert_eq!(allocations_in_1000(|| assert_eq!(now(&service), Ok(7))), 1_000);
}

/// Fills the window with latencies from a microsecond to minutes, which is as large as a command gets on one thread.
async fn wear(command: &Command) {
    let mut service = TimeoutLayer::new(command, HOUR).layer(service_fn(echo));
    for step in 0..60 {
        let call = service.call(7);
        advance(Duration::from_micros([1, 1_000_000, 1_000_000_000][step % 3])).await;
        call.await.unwrap();
    }
}

async fn commands_stay_in_budget_and_give_it_back() {
    let registry = Registry::new();
    // What the registry and the thread set up once is not the command's.
    wear(&registry.command("first")).await;
    let baseline = live_bytes();
    wear(&registry.command("worn")).await;
    assert!(live_bytes() - baseline <= COMMAND_BUDGET, "{} bytes", live_bytes() - baseline);
    assert!(registry.remove_command("first") && registry.remove_command("worn"));

    let names = || (0..10_000).map(|number| format!("command {number}"));
    for name in names() {
        assert_eq!(now(&StandardLayer::new(&registry.command(&name), 1, HOUR).layer(service_fn(echo))), Ok(7));
    }
    assert!(live_bytes() - baseline <= 10_000 * COMMAND_BUDGET);
    assert!(names().all(|name| registry.remove_command(&name)));
    assert!(registry.snapshot().commands.is_empty());
    assert!(live_bytes().saturating_sub(baseline) <= COMMAND_BUDGET, "{} bytes", live_bytes() - baseline);
}

#[test]
fn calls_allocate_once_and_commands_stay_in_budget() {
    in_own_process(measure);
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn measure() {
    // First, while no other command is there to be freed.
    commands_stay_in_budget_and_give_it_back().await;
    successes_and_rejections_allocate_once();
    a_call_that_waits_under_a_timeout_allocates_once();
    a_cache_hit_allocates_once();
}
