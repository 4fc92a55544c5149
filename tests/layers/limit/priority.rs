use futures::FutureExt;
use tower::{Layer, Service};
use tower_hystrix::Priority::{self, Background, Low, Normal};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{AdaptiveLimitLayer, CircuitBreakerLayer, CircuitState, RateLimitLayer, Registry, SemaphoreLayer};

use crate::support::users::{SECOND, command, set};

fn hung() -> Mock<Priority, ()> {
    Mock::new(Reply::hang())
}

/// Offers 50 calls of each priority, least important first, and says how many of each are not turned away.
fn admitted<S: Service<Priority>>(mut service: S) -> [usize; 3] {
    let calls = [Background, Low, Normal].map(|priority| {
        let calls = (0..50).map(|_| Box::pin(service.call(priority)));
        calls.filter_map(|mut call| call.as_mut().now_or_never().is_none().then_some(call)).collect::<Vec<_>>()
    });
    calls.map(|calls| calls.len())
}

const RANK: fn(&Priority) -> Priority = |priority| *priority;

#[tokio::test(start_paused = true)]
async fn every_limit_sheds_background_calls_at_half_and_low_ones_at_four_fifths() {
    assert_eq!(admitted(SemaphoreLayer::new(&command(), 20).priority(RANK).layer(hung())), [10, 6, 4]);
    assert_eq!(admitted(AdaptiveLimitLayer::new(&command()).priority(RANK).layer(hung())), [10, 6, 4]);
    assert_eq!(admitted(RateLimitLayer::new(&command(), 20, SECOND).priority(RANK).layer(hung())), [10, 6, 4]);
}

#[tokio::test(start_paused = true)]
async fn idle_limit_admits_one_call_of_any_priority() {
    assert_eq!(admitted(SemaphoreLayer::new(&command(), 1).priority(RANK).layer(hung())), [1, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn only_normal_calls_wait() {
    let layer = SemaphoreLayer::new(&command(), 20).queue(5, SECOND).priority(RANK);
    assert_eq!(admitted(layer.layer(hung())), [10, 6, 9]);
}

#[tokio::test(start_paused = true)]
async fn shares_come_from_the_command_and_its_settings() {
    let registry = Registry::new();
    let service = SemaphoreLayer::new(&registry.command("users").shed_at(90, 10), 20).priority(RANK).layer(hung());
    assert_eq!(admitted(service.clone()), [2, 16, 2]);
    set(&registry, Setting::PriorityEnabled, false);
    assert_eq!(admitted(service.clone()), [20, 0, 0]);
    set(&registry, Setting::PriorityEnabled, true);
    set(&registry, Setting::SemaphoreEnabled, false);
    assert_eq!(admitted(service), [50, 50, 50]);
}

#[tokio::test(start_paused = true)]
async fn shed_calls_do_not_open_the_circuit_on_normal_ones_unless_asked_to() {
    for (command, counts, state) in [
        (command(), [10, 6, 4], CircuitState::Closed),
        (command().count_rejections(true), [10, 0, 0], CircuitState::Open),
    ] {
        let layers = (CircuitBreakerLayer::new(&command), SemaphoreLayer::new(&command, 20).priority(RANK));
        assert_eq!((admitted(layers.layer(hung())), command.circuit().state()), (counts, state));
    }
}
