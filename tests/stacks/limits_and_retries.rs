//! The limits, retries and hedging among the other layers.

use tower::layer::layer_fn;
use tower::util::{BoxCloneSyncService, BoxCloneSyncServiceLayer};
use tower::{Layer, ServiceExt};
use tower_hystrix::Action::{Hedged, Retried};
use tower_hystrix::Outcome::{Failure, Success};
use tower_hystrix::testing::{Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    AdaptiveLimitLayer, CircuitBreakerLayer, Error, FallbackLayer, HedgeLayer, RateLimitLayer, Registry, RetryLayer,
    SemaphoreLayer, ThreadPoolLayer, TimeoutLayer,
};

use crate::support::users::{MILLISECOND, SECOND, ask, command, mock};

type Erased = BoxCloneSyncService<u32, &'static str, Error>;

fn script() -> [Reply<&'static str>; 2] {
    [Reply::fail(), Reply::hang()]
}

/// The first attempt fails, its retry hangs, and the hedge answers.
#[tokio::test(start_paused = true)]
async fn retried_and_hedged_call_is_counted_alike_in_any_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let registry = Registry::new();
        let (command, mock) = (registry.command("users"), mock(Reply::ok("ada")).script(script()));
        let pool = registry.thread_pool("pool").threads(4).inline().build().unwrap();
        let mut layers: [(_, BoxCloneSyncServiceLayer<Erased, u32, &str, Error>); 8] = [
            ("retry", BoxCloneSyncServiceLayer::new(RetryLayer::new(&command))),
            ("hedge", BoxCloneSyncServiceLayer::new(HedgeLayer::new(&command).delay(100 * MILLISECOND))),
            ("rate", BoxCloneSyncServiceLayer::new(RateLimitLayer::new(&command, 9, SECOND))),
            ("adaptive", BoxCloneSyncServiceLayer::new(AdaptiveLimitLayer::new(&command))),
            ("semaphore", BoxCloneSyncServiceLayer::new(SemaphoreLayer::new(&command, 9).queue(9, SECOND))),
            ("breaker", BoxCloneSyncServiceLayer::new(CircuitBreakerLayer::new(&command))),
            ("timeout", BoxCloneSyncServiceLayer::new(TimeoutLayer::new(&command, SECOND))),
            ("pool", BoxCloneSyncServiceLayer::new(ThreadPoolLayer::new(&command, &pool))),
        ];
        rng.shuffle(&mut layers);
        println!("inside out: {:?}", layers.each_ref().map(|(name, _)| name));
        let innermost = Erased::new(SemaphoreLayer::new(&command, 9).layer(mock.clone()));
        let service = layers.iter().fold(innermost, |inner, (_, layer)| layer.layer(inner));

        assert_eq!(ask(&service).await, Ok("ada"));
        mock.until_idle().await;
        assert_counts(&command, &[(Failure, 1), (Success, 1), (tower_hystrix::Outcome::Cancelled, 1)]);
        assert_actions(&command, &[(Retried, 1), (Hedged, 1)]);
        assert_idle(&command);
    }
}

#[tokio::test(start_paused = true)]
async fn unerased_stack_is_clone_send_and_sync_and_counts_alike() {
    fn shareable<S: Clone + Send + Sync>(service: S) -> S {
        service
    }
    let command = command();
    let layers = (
        FallbackLayer::value(&command, "guest"),
        RetryLayer::new(&command),
        HedgeLayer::new(&command).delay(100 * MILLISECOND),
        layer_fn(|inner| tower::buffer::Buffer::new(inner, 4)),
        CircuitBreakerLayer::new(&command),
        RateLimitLayer::new(&command, 9, SECOND),
        AdaptiveLimitLayer::new(&command),
        TimeoutLayer::new(&command, SECOND),
    );
    let service = shareable(layers.layer(mock(Reply::ok("ada")).script(script())));
    assert_eq!(tokio::spawn(service.oneshot(7)).await.unwrap().unwrap(), "ada");
    assert_counts(&command, &[(Failure, 1), (Success, 1), (tower_hystrix::Outcome::Cancelled, 1)]);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn call_can_be_awaited_in_a_spawned_task() {
    let command = command();
    let inner = tower::service_fn(async |name: String| std::io::Result::Ok(name));
    let layers = (
        RetryLayer::new(&command).copy_with(|name: &String| Some(name.clone())),
        HedgeLayer::new(&command),
        AdaptiveLimitLayer::new(&command).priority(|_: &String| tower_hystrix::Priority::Low),
    );
    let service = layers.layer(inner);
    let task = tokio::spawn(async move { service.oneshot("ada".to_owned()).await.unwrap() });
    assert_eq!(task.await.unwrap(), "ada");
}
