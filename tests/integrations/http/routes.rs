//! How a server judges its responses, what it sends in their place, and its fallbacks.

use std::io;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use http::request::Parts;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::testing::{assert_actions, assert_counts};
use tower_hystrix::{
    Action, CircuitBreakerLayer, CircuitState, Error, ErrorKind, FallbackError, FallbackLayer, Outcome, Registry,
    SemaphoreLayer, StandardLayer, ThreadPoolLayer, TimeoutLayer, UseFallback, Verdict,
};

use crate::support::http_server::{TestServer, VERSIONS, statuses, text};
use crate::support::wait::{LONG, SHORT, assert_settles, until_in_flight};

#[tokio::test]
async fn server_errors_open_the_circuit_and_client_errors_do_not() {
    for version in VERSIONS {
        let api = Registry::new().http_server("api").window(LONG * 10);
        let site = TestServer::serve(version, statuses().layer(CircuitBreakerLayer::new(&api).open_for(LONG))).await;
        for n in 0..100 {
            assert!(site.status(["/404", "/429"][n % 2]).await.is_client_error());
        }
        assert_eq!(api.circuit().state(), CircuitState::Closed);
        for _ in 0..20 {
            let response = site.get("/500").await;
            assert_eq!((response.status().as_u16(), &*text(response).await), (500, "from the handler: 500"));
        }
        assert_eq!(site.status("/200").await, 503);
        assert_settles(&api, &[(Outcome::BadRequest, 100), (Outcome::Failure, 20), (Outcome::CircuitOpen, 1)]).await;
    }
}

#[tokio::test]
async fn classifier_replaces_only_the_judgements_it_makes() {
    let api = Registry::new().http_server("api").classify_responses(|response| match response.status().as_u16() {
        404 => Some(Verdict::Failure),
        501 => Some(Verdict::BadRequest),
        504 => Some(Verdict::Success),
        _ => None,
    });
    let site = TestServer::serve(VERSIONS[0], statuses().layer(StandardLayer::new(&api, 4, LONG))).await;
    for path in ["/404", "/500", "/501", "/302"] {
        site.status(path).await;
    }
    let hung = TestServer::serve(VERSIONS[0], statuses().layer(StandardLayer::new(&api, 4, SHORT))).await;
    assert_eq!(hung.status("/hang").await, 504);
    let expected = [(Outcome::Failure, 2), (Outcome::BadRequest, 1), (Outcome::Success, 1), (Outcome::Timeout, 1)];
    assert_settles(&api, &expected).await;
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_the_time_until_a_call_is_admitted() {
    let api = Registry::new().http_server("api");
    let app = statuses().layer(CircuitBreakerLayer::new(&api).min_calls(1).open_for(Duration::from_secs(10)));
    let get = |path| app.clone().oneshot(http::Request::get(path).body(axum::body::Body::empty()).unwrap());
    get("/500").await.unwrap();
    tokio::time::advance(Duration::from_millis(2_500)).await;

    let rejection = get("/200").await.unwrap();
    assert_eq!(rejection.status(), 503);
    assert_eq!(rejection.headers()["retry-after"], "8");
    assert_eq!(rejection.extensions().get::<Error>().unwrap().kind(), ErrorKind::CircuitOpen);
    tokio::time::advance(Duration::from_secs(8)).await;
    assert_eq!(get("/200").await.unwrap().status(), 200);
}

#[tokio::test]
async fn rejections_can_be_replaced_and_still_count_as_what_they_are() {
    for version in VERSIONS {
        let api = Registry::new().http_server("api").reject_with(|error| match error.kind() {
            ErrorKind::Timeout => (StatusCode::OK, Json("later")).into_response(),
            _ => error.clone().into_response(),
        });
        let site = TestServer::serve(version, statuses().layer(StandardLayer::new(&api, 4, SHORT))).await;
        assert_eq!(text(site.get("/hang").await).await, "\"later\"");
        api.circuit().force_open();
        assert_eq!(site.status("/200").await, 503);
        assert_settles(&api, &[(Outcome::Timeout, 1), (Outcome::CircuitOpen, 1)]).await;
    }
}

#[tokio::test]
async fn panic_on_a_pool_is_a_500_with_none_of_its_text() {
    let registry = Registry::new();
    let (api, pool) = (registry.http_server("api"), registry.thread_pool("api").build().unwrap());
    let handler = get(|| async { std::panic::resume_unwind(Box::new("password")) as () });
    let site =
        TestServer::serve(VERSIONS[0], Router::new().route("/", handler.layer(ThreadPoolLayer::new(&api, &pool))))
            .await;
    let response = site.get("/").await;
    assert_eq!((response.status().as_u16(), &*text(response).await), (500, "Internal Server Error"));
    assert_settles(&api, &[(Outcome::Failure, 1)]).await;
}

#[tokio::test]
async fn question_mark_in_a_handler_sends_the_status_and_no_text() {
    let registry = Registry::new();
    let api = registry.http_server("api");
    let db = registry.command("secret-db").classify_errors(|error: &io::Error| match error.kind() {
        io::ErrorKind::InvalidInput => Verdict::BadRequest,
        _ => Verdict::Failure,
    });
    let query = StandardLayer::new(&db, 4, LONG)
        .layer(service_fn(|kind| async move { Err::<(), _>(io::Error::new(kind, "secret")) }));
    let failing = |kind: io::ErrorKind| {
        let query = query.clone();
        get(move || async move {
            query.oneshot(kind).await?;
            Ok::<_, Error>("done")
        })
    };
    let app =
        Router::new().route("/down", failing(io::ErrorKind::Other)).route("/bad", failing(io::ErrorKind::InvalidInput));
    let site = TestServer::serve(VERSIONS[0], app.layer(CircuitBreakerLayer::new(&api))).await;

    for (path, status) in [("/down", 500), ("/bad", 400), ("/down", 503)] {
        if status == 503 {
            db.circuit().trip();
        }
        let response = site.get(path).await;
        assert_eq!(response.status(), status);
        assert!(!(format!("{:?}", response.headers()) + &text(response).await).contains("secret"));
    }
    assert_settles(&api, &[(Outcome::Failure, 2), (Outcome::BadRequest, 1)]).await;
}

#[tokio::test]
async fn fallback_sees_the_cause_and_the_head() {
    for version in VERSIONS {
        let api = Registry::new().http_server("api");
        let fallback = FallbackLayer::with_head(&api, |cause: Error, head: Parts| async move {
            if head.uri.path() == "/502" {
                return Err(FallbackError::decline());
            }
            Ok((
                StatusCode::ACCEPTED,
                format!("{:?} {} {}", cause.kind(), head.uri.path(), head.headers["x-name"].to_str()?),
            ))
        });
        let pick = |request: &axum::extract::Request| if request.uri().path() == "/hang" { SHORT } else { LONG };
        let stack = (fallback, CircuitBreakerLayer::new(&api), TimeoutLayer::per_request(&api, pick));
        let app = statuses().route("/ask", get(|| async { Err::<(), _>(UseFallback) }));
        let site = TestServer::serve(version, app.layer(stack)).await;
        let get = async |path| text(site.get_with(path, &[("x-name", "ada")]).await).await;

        assert_eq!(get("/500").await, "Failure /500 ada");
        assert_eq!(get("/hang").await, "Timeout /hang ada");
        assert_eq!(get("/ask").await, "FallbackRequested /ask ada");
        assert_eq!(get("/404").await, "from the handler: 404");
        assert_eq!(get("/502").await, "from the handler: 502");
        api.circuit().force_open();
        assert_eq!(get("/200").await, "CircuitOpen /200 ada");

        let once = [Outcome::Timeout, Outcome::FallbackRequested, Outcome::BadRequest, Outcome::CircuitOpen];
        assert_settles(&api, &[&once.map(|outcome| (outcome, 1))[..], &[(Outcome::Failure, 2)]].concat()).await;
        assert_actions(&api, &[(Action::FallbackSuccess, 4), (Action::FallbackDeclined, 1)]);
    }
}

#[tokio::test]
async fn rejections_leave_a_server_closed_unless_they_are_made_to_count() {
    for (counts, state) in [(None, CircuitState::Closed), (Some(true), CircuitState::Open)] {
        let api = Registry::new().http_server("api").window(LONG * 10);
        let api = counts.map_or(api.clone(), |counts| api.count_rejections(counts));
        let stack = StandardLayer::new(&api, 1, LONG).breaker(|breaker| breaker.open_for(LONG));
        let site = TestServer::serve(VERSIONS[0], statuses().layer(stack)).await;
        tokio::spawn(site.get("/hang"));
        until_in_flight(&api, 1).await;
        for _ in 0..100 {
            assert_eq!(site.status("/200").await, 503);
        }
        assert_eq!(api.circuit().state(), state);
    }
}

#[tokio::test]
async fn full_route_does_not_open_the_circuit_of_the_site_around_it() {
    let registry = Registry::new();
    let (whole, route) = (registry.http_server("site"), registry.http_server("route"));
    let app = statuses().layer(SemaphoreLayer::new(&route, 1)).layer(CircuitBreakerLayer::new(&whole).min_calls(1));
    let site = TestServer::serve(VERSIONS[0], app).await;
    tokio::spawn(site.get("/hang"));
    until_in_flight(&route, 1).await;

    assert_eq!(site.status("/200").await, 503);
    assert_counts(&whole, &[(Outcome::SemaphoreFull, 1)]);
    assert_eq!(whole.circuit().state(), CircuitState::Closed);
}

#[tokio::test]
async fn server_keeps_and_judges_the_error_of_its_service() {
    let api = Registry::new().http_server("api").classify_errors(|_: &std::fmt::Error| Verdict::BadRequest);
    let service = StandardLayer::new(&api, 4, LONG).layer(service_fn(|request: http::Request<String>| async move {
        Err::<http::Response<String>, tower::BoxError>(if request.body().is_empty() {
            "down".into()
        } else {
            std::fmt::Error.into()
        })
    }));
    assert_eq!(service.clone().oneshot(http::Request::default()).await.unwrap_err().to_string(), "down");
    assert!(service.oneshot(http::Request::new("x".into())).await.unwrap_err().is::<std::fmt::Error>());
    assert_counts(&api, &[(Outcome::Failure, 1), (Outcome::BadRequest, 1)]);
}

#[tokio::test]
async fn timeout_of_a_route_bounds_the_commands_in_its_handler() {
    let registry = Registry::new();
    let (api, db) = (registry.http_server("api"), registry.command("db"));
    let query = TimeoutLayer::new(&db, LONG).layer(service_fn(|()| std::future::pending::<io::Result<()>>()));
    let handler = get(|| async { query.oneshot(()).await });
    let app = Router::new().route("/", handler).layer(TimeoutLayer::new(&api, Duration::from_secs(1)));
    tokio::time::pause();

    assert_eq!(app.oneshot(http::Request::new(String::new())).await.unwrap().status(), 504);
    assert_settles(&api, &[(Outcome::Timeout, 1)]).await;
    assert_settles(&db, &[(Outcome::Timeout, 1)]).await;
}
