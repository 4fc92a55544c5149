//! One error type in every order, and what a command takes for a failure.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::ready;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::Outcome::{BadRequest, Failure, Success};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_counts};
use tower_hystrix::{
    CacheLayer, CircuitBreakerLayer, Command, Error, ErrorKind, FallbackLayer, Registry, RequestCacheLayer,
    SemaphoreLayer, Standard, StandardLayer, ThreadPoolLayer, TimeoutLayer, Verdict,
};

const SECOND: Duration = Duration::from_secs(1);

/// Calls a service that gives `result`, through a buffer with layers on both sides.
async fn through_a_buffer<E: Into<BoxError> + Send + 'static>(result: fn() -> Result<(), E>) -> Result<(), Error> {
    let users = Registry::new().command("users");
    let layers = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users)).buffer(1);
    layers.layer(TimeoutLayer::new(&users, SECOND)).service_fn(move |()| ready(result())).oneshot(()).await
}

#[tokio::test]
async fn any_inner_error_becomes_the_one_error_and_can_be_had_back() {
    through_a_buffer(|| Ok::<_, Infallible>(())).await.unwrap();

    let error = through_a_buffer(|| Err(io::Error::other("disk"))).await.unwrap_err();
    assert_eq!((error.kind(), error.command(), error.retry_after()), (ErrorKind::Failure, "users", None));
    assert_eq!(error.to_string(), r#"command "users": failed"#);
    assert!(std::error::Error::source(&error).unwrap().is::<io::Error>(), "it is wrapped once: {error:?}");

    let error = through_a_buffer(|| Err(BoxError::from(MockError))).await.unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&MockError));

    let error = through_a_buffer(|| Err(tonic::Status::aborted("later"))).await.unwrap_err();
    assert_eq!(error.downcast_ref::<tonic::Status>().unwrap().message(), "later");
}

#[tokio::test]
async fn another_commands_error_is_a_failure_but_its_bad_request_stays_one() {
    let registry = Registry::new();
    let page = registry.command("page");
    let users = registry.command("users").classify_errors(|_: &MockError| Verdict::BadRequest);
    let layers = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&page));
    let service = layers.layer(CircuitBreakerLayer::new(&users)).service(Mock::<u32, ()>::new(Reply::fail()));

    assert_eq!(service.clone().oneshot(1).await.unwrap_err().kind(), ErrorKind::BadRequest);
    users.circuit().force_open();
    let error = service.oneshot(2).await.unwrap_err();
    assert_eq!((error.command(), error.kind()), ("page", ErrorKind::Failure));
    assert_eq!(error.downcast_ref::<Error>().unwrap().kind(), ErrorKind::CircuitOpen);
    assert_counts(&page, &[(BadRequest, 1), (Failure, 1)]);
}

#[tokio::test]
async fn equal_names_in_two_registries_share_nothing() {
    let [outer, inner] = [Registry::new(), Registry::new()].map(|registry| registry.command("users"));
    inner.circuit().force_open();
    let layers = (CircuitBreakerLayer::new(&outer), CircuitBreakerLayer::new(&inner));
    let error = layers.layer(Mock::new(Reply::ok(()))).oneshot(1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failure);
    assert!(!outer.circuit().state().is_open());
}

#[tokio::test]
async fn classified_answer_reaches_the_caller_and_harms_health() {
    let users = Registry::new()
        .command("users")
        .classify_answers(|code: &u32| if *code >= 500 { Verdict::Failure } else { Verdict::Success });
    let service = StandardLayer::new(&users, 1, SECOND).layer(Mock::from_fn(|code: &u32| Reply::ok(*code)));
    for code in [200, 500] {
        assert_eq!(service.clone().oneshot(code).await.unwrap(), code);
    }
    assert_counts(&users, &[(Success, 1), (Failure, 1)]);
}

#[tokio::test]
async fn errors_with_no_type_of_their_own_can_be_classified() {
    let classify = |error: &(dyn std::error::Error + 'static)| match &*error.to_string() {
        "no such user" => Verdict::BadRequest,
        _ => Verdict::Failure,
    };
    let users = Registry::new().command("users").classify_dyn_errors(classify);
    let service = CircuitBreakerLayer::new(&users).layer(service_fn(|text: &'static str| ready(Err::<(), _>(text))));
    assert_eq!(service.clone().oneshot("no such user").await.unwrap_err().kind(), ErrorKind::BadRequest);
    assert_eq!(service.oneshot("down").await.unwrap_err().kind(), ErrorKind::Failure);
}

#[tokio::test]
async fn plain_command_judges_the_status_of_an_http_response() {
    let users = Registry::new().command("users");
    let client = service_fn(|status: u16| ready(http::Response::builder().status(status).body(String::new())));
    for status in [200, 302, 404, 429, 500] {
        let response = CircuitBreakerLayer::new(&users).layer(client).oneshot(status).await;
        assert_eq!(response.unwrap().status(), status);
    }
    assert_counts(&users, &[(Success, 2), (BadRequest, 1), (Failure, 2)]);
}

#[tokio::test]
async fn classifiers_and_downcasts_see_through_anyhow() {
    let users = Registry::new().command("users").classify_errors(|_: &MockError| Verdict::BadRequest);
    let service =
        StandardLayer::new(&users, 1, SECOND).layer(service_fn(|error| ready(anyhow::Result::<()>::Err(error))));
    for _ in 0..20 {
        for error in [anyhow::Error::new(MockError), anyhow::Error::new(MockError).context("loading")] {
            assert_eq!(service.clone().oneshot(error).await.unwrap_err().downcast_ref(), Some(&MockError));
        }
    }
    assert_counts(&users, &[(BadRequest, 40)]);
}

#[tokio::test]
async fn classifiers_of_http_commands_see_through_anyhow() {
    let registry = Registry::new();
    let client = registry.http_client("client").classify_errors(|_: &MockError| Verdict::BadRequest);
    let server = registry.http_server("server").classify_errors(|_: &MockError| Verdict::BadRequest);
    let inner = service_fn(|_| ready(anyhow::Result::<http::Response<String>>::Err(MockError.into())));
    let request = || http::Request::new(String::new());
    let error = TimeoutLayer::new(&client, SECOND).layer(inner).oneshot(request()).await.unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&MockError));
    assert!(TimeoutLayer::new(&server, SECOND).layer(inner).oneshot(request()).await.unwrap_err().is::<MockError>());
    assert_counts(&client, &[(BadRequest, 1)]);
    assert_counts(&server, &[(BadRequest, 1)]);
}

#[test]
fn impossible_arguments_are_refused_by_name() {
    type Build = fn(&Command);
    let cases: [(&str, Build); 6] = [
        ("breaker.error_percent", |users| drop(CircuitBreakerLayer::new(users).error_percent(150))),
        ("semaphore.limit", |users| drop(SemaphoreLayer::new(users, 0))),
        ("timeout.duration", |users| drop(TimeoutLayer::new(users, Duration::ZERO))),
        ("fallback.limit", |users| drop(FallbackLayer::value(users, ()).limit(0))),
        ("cache.capacity", |users| drop(CacheLayer::new(users, SECOND, |(): &()| Some(())).capacity(0))),
        ("metrics.window", |users| drop(users.clone().window(Duration::ZERO))),
    ];
    let registry = Registry::new();
    for (name, build) in cases {
        let panic = catch_unwind(AssertUnwindSafe(|| build(&registry.command("users")))).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains(name), "{name}");
    }
    assert!(registry.thread_pool("db").threads(0).build().unwrap_err().to_string().contains("pool.threads"));
}

/// Neither `Clone` nor `Sync`.
struct Awkward(Cell<u32>);

#[derive(Debug)]
struct NotClone;

impl fmt::Display for NotClone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not clone")
    }
}

impl std::error::Error for NotClone {}

#[tokio::test]
async fn layers_and_services_are_clone_send_and_sync_over_awkward_requests_and_errors() {
    fn portable<T: Clone + Send + Sync + 'static>(value: T) -> T {
        value
    }
    let registry = Registry::new();
    let users = registry.command("users");
    let pool = registry.thread_pool("db").build().unwrap();
    let key = |request: &Awkward| Some(request.0.get());
    let layers = portable((
        RequestCacheLayer::new(&users, key),
        CacheLayer::new(&users, SECOND, key),
        FallbackLayer::with_request(&users, key, |_, key| async move { Ok(key.unwrap_or(0)) }),
        StandardLayer::new(&users, 1, SECOND),
        ThreadPoolLayer::new(&users, &pool),
    ));
    let mut service = portable(layers.layer(service_fn(|_: Awkward| ready(Err::<u32, _>(NotClone)))));
    assert_eq!(tokio::spawn(service.call(Awkward(Cell::new(7)))).await.unwrap().unwrap(), 7);
}

#[tokio::test]
async fn requests_and_futures_need_not_be_send_and_the_service_can_be_a_field() {
    struct Client<S> {
        service: Standard<S>,
    }
    let users = Registry::new().command("users");
    let inner = service_fn(|id: Rc<u32>| async move { Ok::<_, MockError>(id) });
    let client = Client { service: StandardLayer::new(&users, 1, SECOND).layer(inner) };
    assert_eq!(*client.service.oneshot(Rc::new(7)).await.unwrap(), 7);
}

/// rustc forgets lifetimes when it checks that an async block is `Send`, so this is easy to break.
#[tokio::test]
async fn stacks_over_boxed_futures_and_errors_can_be_awaited_and_joined_in_a_spawned_task() {
    let users = Registry::new().command("users");
    let layers = (
        tower_hystrix::RequestCacheLayer::new(&users, |(): &()| None::<u32>),
        tower_hystrix::CacheLayer::new(&users, SECOND, |(): &()| None::<u32>),
        (FallbackLayer::value(&users, 0), tower_hystrix::RetryLayer::new(&users)),
        (tower_hystrix::HedgeLayer::new(&users), StandardLayer::new(&users, 8, SECOND)),
    );
    let mut mocked = layers.layer(Mock::new(Reply::ok(1)));
    let mut boxed = layers.layer(service_fn(|()| async { Ok::<_, BoxError>(2) }).boxed_clone());
    let task = tokio::spawn(async move {
        let (called, oneshot) = tokio::join!(mocked.call(()), mocked.clone().oneshot(()));
        [called, oneshot, boxed.ready().await?.call(()).await].into_iter().sum::<Result<u32, _>>()
    });
    assert_eq!(task.await.unwrap().unwrap(), 4);
}
