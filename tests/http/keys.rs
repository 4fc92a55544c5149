//! A command for each route, and for each host.

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tower::util::option_layer;
use tower::{Layer, ServiceExt};
use tower_hystrix::{CircuitBreakerLayer, ErrorKind, FallbackLayer, KeyedLayer, Outcome, Registry, SemaphoreLayer};

use super::settle::assert_settles;
use super::site::{Site, VERSIONS, client, statuses, text};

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
        let site = Site::serve(version, app.layer(layer)).await;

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
    let (sick, well) = (Site::serve(VERSIONS[0], statuses()).await, Site::serve(VERSIONS[0], statuses()).await);
    let registry = Registry::new();
    let layer = KeyedLayer::per_host(&registry, "out", |command, _| {
        CircuitBreakerLayer::new(&command).min_calls(1).open_for(super::settle::LONG)
    });
    let service = layer.layer(client(VERSIONS[0]));

    text(service.clone().oneshot(sick.get_request("/500")).await.unwrap()).await;
    assert_eq!(service.clone().oneshot(sick.get_request("/200")).await.unwrap_err().kind(), ErrorKind::CircuitOpen);
    let with_password = http::Request::get(format!("http://ada:pw@{}/200", well.address));
    text(service.oneshot(with_password.body(axum::body::Body::empty()).unwrap()).await.unwrap()).await;
    assert_settles(&registry.http_client(&format!("out:{}", well.address)), &[(Outcome::Success, 1)]).await;
}
