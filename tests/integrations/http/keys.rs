//! A command for each route, endpoint or host, and a quota for each API key.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::{any, get};
use http::StatusCode;
use tower::util::option_layer;
use tower::{Layer, ServiceExt};
use tower_hystrix::{
    CircuitBreakerLayer, ErrorKind, FallbackLayer, KeyedLayer, Outcome, RateLimitLayer, Registry, SemaphoreLayer,
};

use crate::support::http_server::{TestServer, VERSIONS, client, statuses, text};
use crate::support::wait::assert_settles;

#[tokio::test]
async fn stack_group_and_fallback_differ_by_route_and_made_up_paths_add_nothing() {
    for version in VERSIONS {
        let registry = Registry::new();
        let layer = KeyedLayer::per_route(&registry, "api", |command, route| {
            let is_shop = route == Some("/shop/items/{id}");
            let command = if is_shop { command.group("shop") } else { command };
            let fallback = is_shop.then(|| FallbackLayer::value(&command, "sold out"));
            (option_layer(fallback), SemaphoreLayer::new(&command, 4))
        });
        let broken = || get(|| async { StatusCode::INTERNAL_SERVER_ERROR });
        let app = Router::new().route("/pay", broken()).nest("/shop", Router::new().route("/items/{id}", broken()));
        let site = TestServer::serve(version, app.layer(layer)).await;

        assert_eq!(site.status("/pay").await, 500);
        for n in 0..20 {
            assert_eq!(text(site.get(&format!("/shop/items/{n}")).await).await, "sold out");
            assert_eq!(site.status(&format!("/made/up/{n}")).await, 404);
        }
        let snapshot = registry.snapshot();
        let groups: Vec<_> =
            snapshot.commands.iter().map(|command| (&*command.name, command.group.as_deref().unwrap())).collect();
        assert_eq!(groups, [("api", "api"), ("api:/pay", "api"), ("api:/shop/items/{id}", "shop")]);
        assert_settles(&registry.http_server("api"), &[(Outcome::BadRequest, 20)]).await;
        assert_settles(&registry.http_server("api:/shop/items/{id}"), &[(Outcome::Failure, 20)]).await;
    }
}

#[tokio::test]
async fn sick_host_is_cut_off_alone_and_no_password_names_a_command() {
    let (sick, well) =
        (TestServer::serve(VERSIONS[0], statuses()).await, TestServer::serve(VERSIONS[0], statuses()).await);
    let registry = Registry::new();
    let layer = KeyedLayer::per_host(&registry, "out", |command, _| {
        CircuitBreakerLayer::new(&command).min_calls(1).open_for(crate::support::wait::LONG)
    });
    let service = layer.layer(client(VERSIONS[0]));

    text(service.clone().oneshot(sick.get_request("/500")).await.unwrap()).await;
    assert_eq!(service.clone().oneshot(sick.get_request("/200")).await.unwrap_err().kind(), ErrorKind::CircuitOpen);
    let with_password = http::Request::get(format!("http://ada:pw@{}/200", well.address));
    text(service.oneshot(with_password.body(Body::empty()).unwrap()).await.unwrap()).await;
    assert_settles(&registry.http_client(&format!("out:{}", well.address)), &[(Outcome::Success, 1)]).await;
}

#[tokio::test]
async fn each_method_of_a_route_has_a_command_and_made_up_methods_share_one() {
    let registry = Registry::new();
    let layer = KeyedLayer::per_endpoint(&registry, "api", |command, _| {
        CircuitBreakerLayer::new(&command).min_calls(1).open_for(crate::support::wait::LONG)
    });
    let app = Router::new().route("/users/{id}", any(async || "ada").post(async || StatusCode::BAD_GATEWAY));
    let site = TestServer::serve(VERSIONS[0], app.layer(layer)).await;
    for (method, status) in [("POST", 502), ("GET", 200), ("HEAD", 200), ("BREW", 200), ("POUR", 200)] {
        let mut request = site.get_request("/users/7");
        *request.method_mut() = method.parse().unwrap();
        assert_eq!(client(VERSIONS[0]).oneshot(request).await.unwrap().status(), status);
    }
    assert_settles(&registry.http_server("api:POST /users/{id}"), &[(Outcome::Failure, 1)]).await;
    assert_settles(&registry.http_server("api:GET /users/{id}"), &[(Outcome::Success, 2)]).await;
    assert_settles(&registry.http_server("api:OTHER /users/{id}"), &[(Outcome::Success, 2)]).await;
    assert_eq!(registry.snapshot().commands.len(), 4);
}

#[tokio::test]
async fn api_key_past_its_quota_gets_429_with_retry_after_and_others_are_served() {
    for version in VERSIONS {
        let api = Registry::new().http_server("api");
        let limit = RateLimitLayer::new(&api, 1, Duration::from_hours(1))
            .per_key(|request: &axum::extract::Request| request.headers().get("x-api-key").cloned());
        let site = TestServer::serve(version, Router::new().route("/", get(async || "hello")).layer(limit)).await;
        let call = async |key: &str| {
            let mut request = site.get_request("/");
            request.headers_mut().insert("x-api-key", key.parse().unwrap());
            client(version).oneshot(request).await.unwrap()
        };
        assert_eq!(call("ada").await.status(), 200);
        let refusal = call("ada").await;
        assert_eq!(refusal.status(), 429);
        let wait: u64 = refusal.headers()["retry-after"].to_str().unwrap().parse().unwrap();
        assert!((3_000..=3_600).contains(&wait), "{wait}");
        assert_eq!(call("grace").await.status(), 200);
    }
}
