//! The closure that builds a replica's stack.

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::sync_channel;
use std::thread;

use futures::FutureExt;
use futures::channel::mpsc;
use tower::ServiceExt;
use tower::discover::Change;
use tower_hystrix::semaphore::Semaphore;
use tower_hystrix::testing::{Mock, MockError, Reply};
use tower_hystrix::{Command, Outcome, Registry, Replicas, SemaphoreLayer, Verdict};

type Endpoint = Mock<(), &'static str>;

/// The service, and a function that lists an endpoint which answers with its key.
fn discovered(
    stack: impl Fn(Command) -> SemaphoreLayer + Send + 'static,
) -> (Replicas<Semaphore<Endpoint>>, impl Fn(&'static str)) {
    let (registry, (changes, discover)) = (Registry::new(), mpsc::unbounded::<Result<_, Infallible>>());
    let insert = move |key| changes.unbounded_send(Ok(Change::Insert(key, Mock::new(Reply::ok(key))))).unwrap();
    (Replicas::new(&registry, &registry.command("users"), discover, stack), insert)
}

#[expect(clippy::needless_pass_by_value, reason = "it is what `Replicas` calls")]
fn invalid_if_bad(replica: Command) -> SemaphoreLayer {
    SemaphoreLayer::new(&replica, usize::from(replica.name() != "users:bad"))
}

#[tokio::test]
async fn endpoint_with_an_invalid_stack_is_left_out_and_is_the_cause_while_no_other_is_listed() {
    let (service, insert) = discovered(invalid_if_bad);
    insert("bad");
    let error = service.clone().oneshot(()).await.unwrap_err();
    assert!(error.to_string().contains("command \"users:bad\": `semaphore.limit` expects"), "{error}");
    insert("good");
    for _ in 0..20 {
        assert_eq!(service.clone().oneshot(()).await.unwrap(), "good");
    }
}

#[test]
#[should_panic(expected = "command \"users:bad\": `semaphore.limit`")]
fn fixed_endpoint_with_an_invalid_stack_panics_at_the_start() {
    let (registry, endpoints) = (Registry::new(), ["good", "bad"].map(|key| (key, Endpoint::new(Reply::ok(key)))));
    Replicas::fixed(&registry, &registry.command("users"), endpoints, invalid_if_bad);
}

#[tokio::test]
async fn discovery_goes_on_after_the_closure_has_panicked() {
    let (service, insert) = discovered(|replica| match replica.name() {
        "users:bad" => resume_unwind(Box::new(())),
        _ => SemaphoreLayer::new(&replica, 1),
    });
    insert("bad");
    insert("good");
    assert!(AssertUnwindSafe(service.clone().oneshot(())).catch_unwind().await.is_err());
    assert_eq!(service.oneshot(()).await.unwrap(), "good");
}

#[test]
fn slow_closure_holds_up_no_other_call() {
    let ((entered, has_entered), (release, released)) = (sync_channel(0), sync_channel(0));
    let (service, insert) = discovered(move |replica| {
        if replica.name() == "users:slow" {
            entered.send(()).unwrap();
            released.recv().unwrap();
        }
        SemaphoreLayer::new(&replica, 2)
    });
    insert("quick");
    insert("slow");
    let building = service.clone();
    let building = thread::spawn(|| building.oneshot(()).now_or_never());
    has_entered.recv().unwrap();
    assert_eq!(service.oneshot(()).now_or_never().unwrap().unwrap(), "quick");
    release.send(()).unwrap();
    assert!(building.join().unwrap().unwrap().is_ok());
}

#[tokio::test]
async fn closure_may_replace_the_group_and_a_classifier_that_the_replica_started_with() {
    let registry = Registry::new();
    let users = registry.command("users").classify_errors(|_: &MockError| Verdict::Failure);
    let service = Replicas::fixed(&registry, &users, [("a", Endpoint::new(Reply::fail()))], |replica| {
        SemaphoreLayer::new(&replica.group("east").classify_errors(|_: &MockError| Verdict::BadRequest), 1)
    });
    service.clone().oneshot(()).await.unwrap_err();
    let snapshot = registry.command("users:a").snapshot();
    assert_eq!((snapshot.group.as_deref(), snapshot.lifetime[Outcome::BadRequest]), (Some("east"), 1));
}

#[tokio::test]
async fn endpoint_that_is_listed_again_may_get_other_options() {
    let is_new = AtomicBool::new(true);
    let (service, insert) = discovered(move |replica| {
        let replica = if is_new.swap(false, Relaxed) { replica.group("canary") } else { replica.group("stable") };
        SemaphoreLayer::new(&replica, 1)
    });
    for _ in 0..2 {
        insert("a");
        assert_eq!(service.clone().oneshot(()).await.unwrap(), "a");
    }
}
