use std::io;

use futures::channel::mpsc;
use tokio::time::{Instant, sleep};
use tower::ServiceExt;
use tower::discover::Change;
use tower_hystrix::testing::Mock;
use tower_hystrix::{ErrorKind, Registry, Replicas, Standard};

use super::{Endpoint, MILLISECOND, SECOND, errors, healthy, stack};

type Changes = mpsc::UnboundedSender<io::Result<Change<&'static str, Endpoint>>>;

fn discovered(registry: &Registry) -> (Changes, Replicas<Standard<Endpoint>>) {
    let (changes, discover) = mpsc::unbounded();
    (changes, Replicas::new(registry, &registry.command("users"), discover, stack))
}

fn insert(changes: &Changes, key: &'static str) -> Endpoint {
    let endpoint = Mock::new(healthy());
    changes.unbounded_send(Ok(Change::Insert(key, endpoint.clone()))).unwrap();
    endpoint
}

fn names(registry: &Registry) -> Vec<String> {
    registry.snapshot().commands.iter().map(|command| command.name.to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn endpoints_come_and_go_with_their_commands() {
    let registry = Registry::new();
    let (changes, service) = discovered(&registry);
    let first = insert(&changes, "a");
    assert!(errors(&service, 10).await.is_empty());
    assert_eq!(registry.command("users:a").snapshot().group.as_deref(), Some("users"));

    let second = insert(&changes, "b");
    changes.unbounded_send(Ok(Change::Remove("a"))).unwrap();
    assert!(errors(&service, 10).await.is_empty());
    assert_eq!((first.calls(), second.calls()), (10, 10));
    assert_eq!(names(&registry), ["users", "users:b"]);

    let replacement = insert(&changes, "b");
    assert!(errors(&service, 10).await.is_empty());
    assert_eq!((second.calls(), replacement.calls()), (10, 10));
    assert_eq!(names(&registry), ["users", "users:b"]);

    drop(service);
    assert_eq!(names(&registry), ["users"]);
}

#[tokio::test(start_paused = true)]
async fn call_in_flight_outlives_its_endpoint() {
    let (changes, service) = discovered(&Registry::new());
    insert(&changes, "a");
    let replace = async {
        sleep(MILLISECOND).await;
        changes.unbounded_send(Ok(Change::Remove("a"))).unwrap();
        insert(&changes, "b");
        service.clone().oneshot(2).await
    };
    let (first, second) = tokio::join!(service.clone().oneshot(1), replace);
    assert!(first.is_ok() && second.is_ok());
}

#[tokio::test(start_paused = true)]
async fn calls_wait_for_the_first_endpoint_but_not_for_ever() {
    let (changes, service) = discovered(&Registry::new());
    let started = Instant::now();
    assert_eq!(service.clone().oneshot(7).await.unwrap_err().kind(), ErrorKind::CircuitOpen);
    assert_eq!(started.elapsed(), SECOND);

    let list = async {
        sleep(SECOND / 2).await;
        insert(&changes, "a")
    };
    let (errors, endpoint) = tokio::join!(errors(&service, 10), list);
    assert_eq!((errors.len(), endpoint.calls()), (0, 10));
}

#[tokio::test(start_paused = true)]
async fn endpoints_stay_when_discovery_fails_or_ends() {
    let (changes, service) = discovered(&Registry::new());
    insert(&changes, "a");
    changes.unbounded_send(Err(io::Error::other("no answer from DNS"))).unwrap();
    let later = insert(&changes, "b");
    drop(changes);
    assert!(errors(&service, 100).await.is_empty());
    assert!(later.calls() > 0);
}
