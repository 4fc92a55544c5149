use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::middleware::map_request;
use http::{Request, StatusCode};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_hystrix::dashboard::Dashboard;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Action, Outcome};
use tower_hystrix::{Registry, TimeoutLayer};

use super::{FEED, STREAM, app, get, records, text};

#[tokio::test]
async fn page_and_its_files_are_served_wherever_it_is_mounted() {
    let dashboard = Dashboard::new(&Registry::new());
    let mounts: [(Router, &str); 4] = [
        (dashboard.router(), "/"),
        (app(&dashboard), "/hystrix/"),
        (Router::new().nest("/ops", app(&dashboard)), "/ops/hystrix"),
        (Router::<u8>::new().nest("/{tenant}/live", dashboard.router()).with_state(7), "/acme/live"),
    ];
    for (app, path) in mounts {
        for (query, content_type) in [
            ("", "text/html"),
            ("?style", "text/css"),
            ("?script", "text/javascript"),
            ("?events", "text/event-stream"),
        ] {
            let response = get(&app, &format!("{path}{query}")).await;
            assert_eq!(response.status(), StatusCode::OK, "{path}{query}");
            assert!(response.headers()["content-type"].to_str().unwrap().starts_with(content_type), "{path}{query}");
        }
    }
}

#[tokio::test]
async fn page_may_load_nothing_from_elsewhere() {
    let app = app(&Dashboard::new(&Registry::new()));
    for uri in ["/hystrix", "/hystrix?style", "/hystrix?script"] {
        let response = get(&app, uri).await;
        assert!(response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none';"));
        assert!(!text(response).await.contains("://"), "{uri}");
    }
}

#[tokio::test]
async fn only_reading_is_allowed() {
    let app = app(&Dashboard::new(&Registry::new()));
    for uri in ["/hystrix", FEED, STREAM] {
        let response = app.clone().oneshot(Request::post(uri).body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), StatusCode::METHOD_NOT_ALLOWED);
    }
}

#[tokio::test]
async fn authentication_around_the_router_covers_its_data() {
    let refuse = map_request(|_: Request<Body>| async { Err::<Request<Body>, _>(StatusCode::UNAUTHORIZED) });
    let app = Router::new().nest_service("/hystrix", Dashboard::new(&Registry::new()).router().layer(refuse));
    for uri in ["/hystrix", FEED] {
        assert_eq!(get(&app, uri).await.status(), StatusCode::UNAUTHORIZED);
    }
}

#[tokio::test(start_paused = true)]
async fn settings_and_changes_are_sent_only_when_they_have_changed() {
    let registry = Registry::new();
    let users = registry.command("users");
    let _layer = TimeoutLayer::new(&users, Duration::from_millis(200));
    users.circuit().force_open();
    let timeout = |frame: &Value| {
        let settings = frame["commands"][0]["settings"].as_array()?;
        let mut settings = settings.iter().map(|position| &frame["settings"][position.as_u64().unwrap() as usize]);
        let timeout = settings.find(|setting| setting["name"] == "timeout.duration")?;
        Some(json!([timeout["value"], timeout["origin"]]))
    };
    let changes = |frame: &Value| frame["changes"].as_array().map(Vec::len);
    let mut feed = get(&app(&Dashboard::new(&registry)), FEED).await;

    let first = records(&mut feed).await.remove(0);
    assert_eq!((timeout(&first), changes(&first)), (Some(json!(["200ms", "code"])), Some(1)));

    let second = records(&mut feed).await.remove(0);
    assert_eq!((timeout(&second), changes(&second)), (None, None));

    registry.source("ops").set(Scope::command("users"), Setting::TimeoutDuration, Duration::from_secs(1)).unwrap();
    let third = records(&mut feed).await.remove(0);
    assert_eq!((timeout(&third), changes(&third)), (Some(json!(["1s", "override in ops"])), Some(2)));
}

#[tokio::test(start_paused = true)]
async fn command_that_comes_back_gets_its_settings_again() {
    let registry = Registry::new();
    let _ = registry.command("users");
    let mut feed = get(&app(&Dashboard::new(&registry)), FEED).await;
    records(&mut feed).await;
    registry.remove_command("users");
    assert_eq!(records(&mut feed).await[0]["commands"], json!([]));
    let _ = registry.command("users");
    assert!(records(&mut feed).await[0]["commands"][0]["settings"].is_array());
}

#[tokio::test(start_paused = true)]
async fn timeout_that_keeps_firing_is_named_in_every_frame() {
    let registry = Registry::new();
    let layer = TimeoutLayer::new(&registry.command("users"), Duration::from_millis(200));
    let service = layer.layer(Mock::new(Reply::<()>::hang()));
    let mut feed = get(&app(&Dashboard::new(&registry).period(Duration::from_millis(200))), FEED).await;
    for _ in 0..150 {
        service.clone().oneshot(()).await.unwrap_err();
        assert_eq!(records(&mut feed).await[0]["commands"][0]["timed_out_after"], "200ms");
    }
}

#[test]
fn page_has_a_word_for_every_outcome_and_action() {
    let script = [
        include_str!("../../../src/integrations/dashboard/page/history.js"),
        include_str!("../../../src/integrations/dashboard/page/card.js"),
    ]
    .concat();
    let names = Outcome::ALL.iter().map(|outcome| outcome.name()).chain(Action::ALL.iter().map(|action| action.name()));
    // The card gives the callers who got a fallback's answer.
    for name in names.filter(|name| *name != Action::FallbackSuccess.name()) {
        assert!(script.contains(&format!("  {name}: [")) || script.contains(&format!("actions.{name}")), "{name}");
    }
}
