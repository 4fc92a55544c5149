use std::convert::Infallible;
use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::{AdaptiveLimitLayer, CircuitBreakerLayer, Command, Outcome, Registry};

use super::{MILLISECOND, Request, Response};

fn status(code: u16) -> Response {
    http::Response::builder().status(code).body(String::new()).unwrap()
}

fn grpc_status(code: u16) -> Response {
    let head = http::Response::builder().header("content-type", "application/grpc").header("grpc-status", code);
    head.body(String::new()).unwrap()
}

/// A call takes 20 ms if there is room, and is otherwise turned away. The network takes 1 ms each way.
async fn serve(room: Arc<Semaphore>, [answer, shed]: [Response; 2]) -> Result<Response, Infallible> {
    sleep(MILLISECOND).await;
    let response = match room.try_acquire() {
        Ok(_room) => {
            sleep(20 * MILLISECOND).await;
            answer
        }
        Err(_) => shed,
    };
    sleep(MILLISECOND).await;
    Ok(response)
}

/// Makes a thousand calls a second, and gives how many were answered, and how many the service failed.
async fn offer<P>(service: &(impl Service<Request> + Clone), command: &Command<P>, calls: u32) -> [u64; 2] {
    let before = command.snapshot().lifetime;
    let call = |at| async move {
        sleep(at * MILLISECOND).await;
        drop(service.clone().oneshot(Request::default()).await);
    };
    join_all((0..calls).map(call)).await;
    [Outcome::Success, Outcome::Failure].map(|outcome| command.snapshot().lifetime[outcome] - before[outcome])
}

#[tokio::test(start_paused = true)]
async fn limit_falls_to_the_capacity_of_a_service_that_sheds_and_rises_with_it() {
    for code in [429, 503] {
        let (command, room) = (Registry::new().http_client("users"), Arc::new(Semaphore::new(5)));
        let server = service_fn(|_| serve(room.clone(), [status(200), status(code)]));
        let service = AdaptiveLimitLayer::new(&command).layer(server);
        offer(&service, &command, 5_000).await;
        let [answered, shed] = offer(&service, &command, 10_000).await;
        assert!(answered > 2_100 && shed < answered / 5, "{answered} of at most 2,500 answered, and {shed} shed");
        assert!(command.snapshot().limit.is_some_and(|limit| limit <= 7));

        room.add_permits(100);
        offer(&service, &command, 8_000).await;
        assert_eq!(offer(&service, &command, 1_000).await, [1_000, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn limit_heeds_resource_exhausted_and_no_other_failure() {
    for (code, backs_off) in [(8, true), (13, false)] {
        let (command, room) = (Registry::new().grpc_client("users"), Arc::new(Semaphore::new(5)));
        let server = service_fn(|_| serve(room.clone(), [grpc_status(0), grpc_status(code)]));
        offer(&AdaptiveLimitLayer::new(&command).layer(server), &command, 3_000).await;
        assert_eq!(command.snapshot().limit.is_some_and(|limit| limit <= 7), backs_off);
    }
}

#[tokio::test(start_paused = true)]
async fn circuit_recovers_and_stays_closed_once_the_limit_has_fallen() {
    let (command, room) = (Registry::new().http_client("users"), Arc::new(Semaphore::new(5)));
    let server = service_fn(|_| serve(room.clone(), [status(200), status(503)]));
    let service = (CircuitBreakerLayer::new(&command), AdaptiveLimitLayer::new(&command)).layer(server);
    offer(&service, &command, 15_000).await;
    let [answered, _] = offer(&service, &command, 10_000).await;
    assert!(answered > 2_100, "{answered} of at most 2,500 answered");
}

#[tokio::test(start_paused = true)]
async fn service_that_sheds_at_random_loses_few_calls_to_the_limit() {
    let (command, random) =
        (Registry::new().http_client("users"), std::cell::RefCell::new(fastrand::Rng::with_seed(7)));
    let server = service_fn(|_| {
        let (is_shed, latency) = {
            let mut random = random.borrow_mut();
            (random.f64() < 0.3, random.u32(1..40))
        };
        async move {
            sleep(if is_shed { 1 } else { latency } * MILLISECOND).await;
            Ok::<_, Infallible>(status(if is_shed { 503 } else { 200 }))
        }
    });
    let [answered, shed] = offer(&AdaptiveLimitLayer::new(&command).layer(server), &command, 20_000).await;
    assert!(answered + shed > 19_600, "{} of 20,000 were let in", answered + shed);
}
