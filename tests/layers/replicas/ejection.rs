use std::io;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tower::layer::util::Identity;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::testing::{Mock, Reply, assert_idle};
use tower_hystrix::{ErrorKind, HedgeLayer, Outcome, Registry, Replicas, RetryLayer, Verdict};

use super::{MILLISECOND, SECOND, errors, healthy, replicas, stack};

#[tokio::test(start_paused = true)]
async fn one_sick_replica_of_three_costs_few_calls_and_gets_its_share_back() {
    for fault in [Reply::fail(), Reply::hang()] {
        let (registry, endpoints) = (Registry::new(), [healthy(), healthy(), fault].map(Mock::new));
        let service = replicas(&registry, &endpoints);
        let failed = errors(&service, 900).await.len();
        assert!((5..=13).contains(&failed), "{failed} of 900 failed");

        endpoints[2].always(healthy());
        errors(&service, 600).await;
        let before = endpoints[2].calls();
        assert!(errors(&service, 300).await.is_empty());
        assert!(endpoints[2].calls() - before > 50);
        assert_idle(&registry.command("users:2"));
    }
}

#[tokio::test(start_paused = true)]
async fn retry_goes_to_a_replica_that_the_call_has_not_tried() {
    for fault in [Reply::fail(), Reply::hang()] {
        let (registry, endpoints) = (Registry::new(), [fault.clone(), healthy(), fault].map(Mock::new));
        let users = registry.command("users").retry_budget(100, 100);
        let service = RetryLayer::new(&users).layer(replicas(&registry, &endpoints));
        assert!(errors(&service, 900).await.is_empty());
        assert_eq!(endpoints[1].calls(), 900);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_goes_to_the_same_replica_if_there_is_no_other() {
    let (registry, endpoints) = (Registry::new(), [Mock::new(Reply::fail())]);
    let service = RetryLayer::new(&registry.command("users")).layer(replicas(&registry, &endpoints));
    assert_eq!(service.oneshot(7).await.unwrap_err().kind(), ErrorKind::Failure);
    assert_eq!(endpoints[0].calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn hedge_goes_to_another_replica_even_if_that_is_busier() {
    let (registry, endpoints) = (Registry::new(), [healthy(), healthy()].map(Mock::new));
    let hedge = HedgeLayer::new(&registry.command("users").retry_budget(100, 100)).delay(MILLISECOND);
    let service = hedge.layer(replicas(&registry, &endpoints));
    let other = tower_hystrix::SpanLayer::new(&registry.command("users:0")).layer(Mock::<u32, ()>::new(Reply::hang()));
    let _busy = [1, 2, 3].map(|id| tower::Service::call(&mut other.clone(), id));
    service.oneshot(7).await.unwrap();
    assert_eq!(endpoints.map(|endpoint| endpoint.calls()), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn calls_fail_at_once_while_all_are_sick_and_each_gets_one_probe() {
    let (registry, endpoints) = (Registry::new(), [(); 3].map(|()| Mock::new(Reply::fail())));
    let service = replicas(&registry, &endpoints);
    errors(&service, 100).await;
    let (started, error) = (Instant::now(), service.clone().oneshot(7).await.unwrap_err());
    assert_eq!((error.kind(), error.command(), started), (ErrorKind::CircuitOpen, "users", Instant::now()));
    assert!(error.retry_after().is_some_and(|wait| wait <= 5 * SECOND));

    sleep(5 * SECOND).await;
    for endpoint in &endpoints {
        endpoint.always(healthy());
    }
    let answers = join_all((0..10).map(|id| service.clone().oneshot(id))).await;
    assert_eq!(answers.iter().flatten().count(), 3);
    assert!(errors(&service, 100).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn brief_outage_of_all_replicas_ejects_none() {
    let (registry, endpoints) = (Registry::new(), [(); 3].map(|()| Mock::new(healthy())));
    let service = replicas(&registry, &endpoints);
    errors(&service, 600).await;
    // By chance one could get five calls before another had got any, so each starts with an error.
    for key in 0..3 {
        let failing = stack(registry.command(&format!("users:{key}"))).layer(Mock::<u32, ()>::new(Reply::fail()));
        failing.oneshot(7).await.unwrap_err();
    }
    for endpoint in &endpoints {
        endpoint.always(Reply::fail());
    }
    assert!(errors(&service, 60).await.iter().all(|error| error.kind() == ErrorKind::Failure));
    assert!(registry.snapshot().commands.iter().all(|command| !command.circuit.is_open()));
}

#[tokio::test(start_paused = true)]
async fn replica_whose_stack_has_no_breaker_is_ejected_and_probed() {
    let (registry, endpoints) = (Registry::new(), [healthy(), Reply::fail()].map(Mock::new));
    let listed = endpoints.iter().cloned().enumerate();
    let service = Replicas::fixed(&registry, &registry.command("users"), listed, |_| Identity::new());
    assert_eq!(errors(&service, 300).await.len(), 5);
    endpoints[1].always(healthy());
    assert!(errors(&service, 600).await.is_empty());
    assert!(!registry.command("users:1").circuit().state().is_open());
}

#[tokio::test(start_paused = true)]
async fn forced_circuit_drains_a_replica_until_it_is_lifted() {
    let (registry, endpoints) = (Registry::new(), [healthy(), healthy()].map(Mock::new));
    let service = replicas(&registry, &endpoints);
    registry.command("users:0").circuit().force_open();
    assert!(errors(&service, 100).await.is_empty() && endpoints[0].calls() == 0);
    registry.command("users:0").circuit().lift_force();
    assert!(errors(&service, 100).await.is_empty() && endpoints[0].calls() > 0);
}

#[tokio::test(start_paused = true)]
async fn replicas_judge_errors_as_their_service_does() {
    let registry = Registry::new();
    let users = registry.command("users").classify_errors(|_: &io::Error| Verdict::BadRequest);
    let missing = service_fn(|_id: u32| async { Err::<(), _>(io::Error::from(io::ErrorKind::NotFound)) });
    let service = Replicas::fixed(&registry, &users, [("a", missing)], stack);
    assert!(errors(&service, 100).await.iter().all(|error| error.kind() == ErrorKind::BadRequest));
    assert_eq!(registry.command("users:a").snapshot().lifetime[Outcome::BadRequest], 100);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn circuit_that_opens_just_after_the_choice_loses_no_call() {
    let registry = Registry::new();
    let endpoint = service_fn(|id: u32| async move { io::Result::Ok(id) }.boxed());
    let service = Replicas::fixed(&registry, &registry.command("users"), [(0, endpoint), (1, endpoint)], stack);
    let flapping = registry.command("users:0");
    let caller = |_| {
        let service = service.clone();
        tokio::spawn(async move {
            for id in 0..2_000 {
                service.clone().oneshot(id).await.unwrap();
            }
        })
    };
    let callers: Vec<_> = (0..2).map(caller).collect();
    while !callers.iter().all(tokio::task::JoinHandle::is_finished) {
        flapping.circuit().trip();
        flapping.circuit().reset();
    }
    join_all(callers).await.into_iter().for_each(Result::unwrap);
}
