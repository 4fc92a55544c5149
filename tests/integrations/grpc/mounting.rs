//! Where the layers mount on tonic.

use std::convert::Infallible;

use prost::Message;
use tonic::Code;
use tonic::transport::{Channel, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_hystrix::grpc::{self, GrpcClient, GrpcServer};
use tower_hystrix::http::Body;
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{
    CacheLayer, CircuitBreakerLayer, Command, KeyedLayer, Outcome, Registry, RequestContextLayer, SemaphoreLayer,
    Standard, StandardLayer, TimeoutLayer,
};

use crate::support::grpc_service::{Client, Order, ScriptedService, drain, given_key, listen, serve, with_header};
use crate::support::orders::{orders, stack};
use crate::support::wait::{LONG, assert_settles};

/// A wrapped client has a type that a field can name.
struct Monitor {
    health: HealthClient<Standard<Channel, GrpcClient>>,
}

const FIVE_CALLS: &[(Outcome, u64)] =
    &[(Outcome::Success, 1), (Outcome::CacheHit, 1), (Outcome::BadRequest, 1), (Outcome::Failure, 2)];

macro_rules! make_five_calls {
    ($scripted:expr) => {
        let scripted = $scripted;
        for _ in 0..2 {
            assert!(scripted.unary(with_header("x-item", "1", Order::OK)).await.unwrap() != "spare");
        }
        assert_eq!(scripted.code(with_header("x-item", "2", Order::of(Code::NotFound))).await, Code::NotFound);
        assert_eq!(scripted.unary(with_header("x-item", "3", Order::of(Code::Internal))).await.unwrap(), "spare");
        let late = scripted.count(with_header("x-item", "4", Order::of(Code::Unavailable).after(2))).await.unwrap();
        assert_eq!(drain(late).await, (vec![0, 1], Code::Unavailable));
    };
}

async fn spare(_: tower_hystrix::Error) -> Result<http::Response<Body>, tower_hystrix::FallbackError> {
    Ok(grpc::message("spare".to_owned().encode_to_vec()))
}

#[tokio::test]
async fn each_call_counts_once_in_any_order_on_either_side() {
    let registry = Registry::new();
    let pool = registry.thread_pool("pool").threads(2).build().unwrap();
    let scripted = || {
        ScriptedService
            .map_result(|result| result.map(|response| response.map(Body::new)).map_err(|never: Infallible| never))
    };
    for order in orders() {
        let server = registry.grpc_server(&format!("server {order:?}"));
        make_five_calls!(Client(stack!(order, &server, &pool, given_key, spare, scripted())));
        assert_counts(&server, FIVE_CALLS);
        assert_idle(&server);

        // Erased layers need one error type, which a client has only from its first layer on.
        let client = registry.grpc_client(&format!("client {order:?}"));
        let first = tower_hystrix::SpanLayer::new(&client).layer(ScriptedService);
        make_five_calls!(Client(stack!(order, &client, &pool, given_key, spare, first)));
        assert_counts(&client, FIVE_CALLS);
        assert_idle(&client);
    }
}

#[tokio::test]
async fn full_stack_mounts_on_a_server_a_service_and_a_channel() {
    let registry = Registry::new();
    let pool = registry.thread_pool("pool").build().unwrap();
    macro_rules! full {
        ($command:expr) => {{
            let standard = StandardLayer::new($command, 4, LONG).request_cache(given_key).fallback(spare);
            (RequestContextLayer::new(), CacheLayer::new($command, LONG, given_key), standard.thread_pool(&pool))
        }};
    }
    let (whole, (incoming, channel)) = (registry.grpc_server("whole"), listen());
    tokio::spawn(Server::builder().layer(full!(&whole)).add_service(ScriptedService).serve_with_incoming(incoming));
    make_five_calls!(Client(channel));
    assert_settles(&whole, FIVE_CALLS).await;

    let single = registry.grpc_server("single");
    make_five_calls!(Client(serve(full!(&single).layer(ScriptedService))));
    assert_settles(&single, FIVE_CALLS).await;

    let client = registry.grpc_client("client");
    make_five_calls!(Client(full!(&client).layer(serve(ScriptedService))));
    assert_settles(&client, FIVE_CALLS).await;
}

#[tokio::test]
async fn services_keep_their_names_and_their_own_circuits() {
    let (registry, (incoming, channel)) = (Registry::new(), listen());
    let (scripted, health) = (registry.grpc_server("scripted"), registry.grpc_server("health"));
    let (_reporter, generated) = tonic_health::server::health_reporter();
    let server = Server::builder()
        .add_service(CircuitBreakerLayer::new(&scripted).layer(ScriptedService))
        .add_service(StandardLayer::new(&health, 4, LONG).layer(generated));
    tokio::spawn(server.serve_with_incoming(incoming));
    let guarded = StandardLayer::new(&registry.grpc_client("monitor"), 4, LONG).layer(channel.clone());
    let (mut monitor, client) = (Monitor { health: HealthClient::new(guarded) }, Client(channel));

    assert_eq!(client.code(Order::OK).await, Code::Ok);
    scripted.circuit().force_open();
    assert_eq!(client.code(Order::OK).await, Code::Unavailable);
    let checking = tokio::spawn(async move {
        monitor.health.check(HealthCheckRequest::default()).await.unwrap();
        let mut watch = monitor.health.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
        watch.message().await.unwrap().unwrap().status
    });
    assert_eq!(checking.await.unwrap(), tonic_health::pb::health_check_response::ServingStatus::Serving as i32);
    assert_settles(&health, &[(Outcome::Success, 2)]).await;
    assert_settles(&scripted, &[(Outcome::Success, 1), (Outcome::CircuitOpen, 1)]).await;
}

#[tokio::test]
async fn channel_is_called_only_where_it_was_readied() {
    let api = Registry::new().grpc_client("api");
    let stack =
        ServiceBuilder::new().layer(SemaphoreLayer::new(&api, 100)).buffer(1).layer(TimeoutLayer::new(&api, LONG));
    let scripted = Client(stack.concurrency_limit(3).service(serve(ScriptedService)));
    let codes = futures::future::join_all((0..100).map(|_| scripted.code(Order::OK))).await;
    assert_eq!(codes, [Code::Ok; 100]);
    assert_settles(&api, &[(Outcome::Success, 100)]).await;
}

#[tokio::test]
async fn each_method_has_its_own_circuit_which_a_flood_does_not_displace() {
    let (registry, (incoming, channel)) = (Registry::new(), listen());
    let layer = KeyedLayer::per_method(&registry, "api", |command: Command<GrpcServer>, _| {
        StandardLayer::new(&command, 4, LONG)
    });
    tokio::spawn(Server::builder().layer(layer.max_keys(4)).add_service(ScriptedService).serve_with_incoming(incoming));
    let scripted = Client(channel);
    assert_eq!(scripted.code(Order::OK).await, Code::Ok);

    for n in 0..100 {
        let path = [format!("/test.Scripted/M{n}"), format!("/made.Up{n}/M"), format!("/not/a/method/{n}")];
        assert_eq!(scripted.call(&path[n % 3], Order::OK).await.unwrap_err().code(), Code::Unimplemented);
        assert!(registry.snapshot().commands.len() <= 5);
    }
    assert_eq!(drain(scripted.count(Order::OK).await.unwrap()).await.1, Code::Ok);
    let (unary, count) =
        (registry.grpc_server("api:test.Scripted/Unary"), registry.grpc_server("api:test.Scripted/Count"));
    assert_settles(&unary, &[(Outcome::Success, 1)]).await;
    assert_settles(&count, &[(Outcome::Success, 1)]).await;

    count.circuit().force_open();
    assert_eq!(scripted.count(Order::OK).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(scripted.code(Order::OK).await, Code::Ok);
}

#[tokio::test]
async fn methods_have_their_own_commands_on_a_single_service_and_on_a_channel() {
    let registry = Registry::new();
    let server =
        KeyedLayer::per_method(&registry, "in", |command: Command<GrpcServer>, _| CircuitBreakerLayer::new(&command));
    let client =
        KeyedLayer::per_method(&registry, "out", |command: Command<GrpcClient>, _| CircuitBreakerLayer::new(&command));
    assert_eq!(Client(client.layer(serve(server.layer(ScriptedService)))).code(Order::OK).await, Code::Ok);
    assert_settles(&registry.grpc_server("in:test.Scripted/Unary"), &[(Outcome::Success, 1)]).await;
    assert_settles(&registry.grpc_client("out:test.Scripted/Unary"), &[(Outcome::Success, 1)]).await;
}

#[tokio::test]
async fn retry_sends_a_tonic_request_again_though_it_cannot_be_cloned() {
    let registry = Registry::new();
    let (server, client) = (registry.grpc_server("server"), registry.grpc_client("client"));
    let channel = serve(CircuitBreakerLayer::new(&server).layer(ScriptedService));
    let scripted = Client(tower_hystrix::RetryLayer::new(&client).idempotent().layer(channel));
    assert_eq!(scripted.code(Order::of(Code::Unavailable)).await, Code::Unavailable);
    // An attempt whose message had been lost would be a bad request.
    assert_settles(&server, &[(Outcome::Failure, 3)]).await;
    assert_settles(&client, &[(Outcome::Failure, 3)]).await;
}
