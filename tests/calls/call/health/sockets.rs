//! Chains of caller, server and dependency on loopback, in real time and under default settings.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use futures::future::join_all;
use http::Version;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::transport::Server;
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::Outcome::{SemaphoreFull, Success, Timeout};
use tower_hystrix::testing::set_circuit;
use tower_hystrix::{CircuitState, Error, Registry, StandardLayer, grpc};

use super::has_opened;
use crate::support::grpc_service::{Client, Order, listen};
use crate::support::http_server::TestServer;
use crate::support::wait::{LONG, SHORT, assert_settles, until_in_flight};

const SECOND: Duration = Duration::from_secs(1);

type Query = BoxCloneSyncService<(), u8, io::Error>;

/// A database that answers each connection with one byte, once it is switched on.
async fn database() -> (Query, watch::Sender<bool>) {
    let (listener, (switch, is_on)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::channel(false));
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut is_on = is_on.clone();
            tokio::spawn(async move {
                if is_on.wait_for(|is_on| *is_on).await.is_ok() {
                    drop(stream.write_u8(1).await);
                }
            });
        }
    });
    (Query::new(service_fn(move |()| async move { TcpStream::connect(address).await?.read_u8().await })), switch)
}

fn with_fallback(registry: &Registry, query: Query) -> BoxCloneSyncService<(), u8, Error> {
    let guard = StandardLayer::from_settings(&registry.command("db")).fallback(|_| async { Ok(0) });
    BoxCloneSyncService::new(guard.layer(query))
}

/// Makes 80 calls, eight a second, and returns how many were answered.
async fn answered_of_80<F: Future<Output = bool>>(call: impl Fn() -> F) -> usize {
    let calls = (0..80).map(async |number| {
        sleep(SECOND * number / 8).await;
        call().await
    });
    join_all(calls).await.into_iter().filter(|is_answered| *is_answered).count()
}

#[tokio::test]
async fn hung_database_behind_a_grpc_server_opens_its_circuit_and_callers_get_its_fallback() {
    let (registry, (query, _switch), (incoming, channel)) = (Registry::new(), database().await, listen());
    let query = with_fallback(&registry, query);
    let method = service_fn(move |_| {
        let query = query.clone();
        async move { Ok::<_, Infallible>(grpc::message(query.oneshot(()).await.unwrap().to_string().encode_to_vec())) }
    });
    let server = StandardLayer::from_settings(&registry.grpc_server("api")).layer(method);
    tokio::spawn(Server::builder().serve_with_incoming(server, incoming));
    let caller = Client(StandardLayer::from_settings(&registry.grpc_client("caller")).layer(channel));

    let answered = answered_of_80(async || caller.unary(Order::OK).await.is_ok()).await;
    assert!(answered >= 75, "{answered}");
    assert_eq!(["db", "api", "caller"].map(|name| has_opened(&registry, name)), [true, false, false]);
}

#[tokio::test]
async fn hung_database_behind_an_http_server_opens_its_circuit_though_callers_leave_before_the_timeout() {
    let (registry, (query, _switch)) = (Registry::new(), database().await);
    let query = with_fallback(&registry, query);
    let route = get(|| async { query.oneshot(()).await.map(drop) });
    let app = Router::new().route("/", route).layer(StandardLayer::from_settings(&registry.http_server("api")));
    let site = TestServer::serve(Version::HTTP_11, app).await;

    let answered =
        answered_of_80(async || timeout(SECOND * 95 / 100, site.status("/")).await == Ok(http::StatusCode::OK)).await;
    assert!(answered >= 75, "{answered}");
    assert_eq!(["db", "api"].map(|name| has_opened(&registry, name)), [true, false]);
}

#[tokio::test]
async fn route_stays_closed_when_its_database_is_full_or_open_and_is_back_with_it() {
    let (registry, (query, switch)) = (Registry::new(), database().await);
    let (api, db) = (registry.http_server("api"), registry.command("db"));
    let query = StandardLayer::new(&db, 10, LONG).layer(query);
    let route =
        get(|| async { query.oneshot(()).await.map(drop).map_err(|_| http::StatusCode::INTERNAL_SERVER_ERROR) });
    let site =
        TestServer::serve(Version::HTTP_11, Router::new().route("/", route).layer(StandardLayer::new(&api, 100, LONG)))
            .await;

    let admitted = tokio::spawn(join_all((0..10).map(|_| site.status("/"))));
    until_in_flight(&db, 10).await;
    assert_eq!(join_all((0..90).map(|_| site.status("/"))).await, [500; 90]);
    switch.send_replace(true);
    assert_eq!(admitted.await.unwrap(), [200; 10]);
    assert_settles(&db, &[(Success, 10), (SemaphoreFull, 90)]).await;
    assert!(!has_opened(&registry, "db"));

    db.circuit().force_open();
    assert_eq!(join_all((0..50).map(|_| site.status("/"))).await, [500; 50]);
    db.circuit().lift_force();
    set_circuit(&db, CircuitState::HalfOpen);
    assert_eq!(site.status("/").await, 200);
    assert!(!has_opened(&registry, "api"));
}

#[tokio::test]
async fn bidirectional_streams_to_a_hung_server_are_timeouts() {
    let (registry, (incoming, channel)) = (Registry::new(), listen());
    let hung = service_fn(|request| async move {
        let _unread = request;
        std::future::pending::<Result<http::Response<tonic::body::Body>, Infallible>>().await
    });
    tokio::spawn(Server::builder().serve_with_incoming(hung, incoming));
    let chat = registry.grpc_client("chat");
    let client = Client(StandardLayer::new(&chat, 20, SHORT * 4).layer(channel));
    join_all((0..20).map(|_| client.open("Chat", vec![Order::OK]))).await;
    assert_settles(&chat, &[(Timeout, 20)]).await;
    assert!(has_opened(&registry, "chat"));
}

#[tokio::test]
async fn hung_post_handler_on_bare_hyper_is_a_timeout() {
    let (registry, listener) = (Registry::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (api, site) = (
        registry.http_server("api"),
        TestServer { address: listener.local_addr().unwrap(), version: Version::HTTP_11 },
    );
    let hung = service_fn(|_| std::future::pending::<Result<http::Response<String>, Infallible>>());
    let service = TowerToHyperService::new(StandardLayer::new(&api, 20, SHORT * 20).layer(hung));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()),
            );
        }
    });
    join_all((0..20).map(|_| site.send(site.request("POST", "/", &[], "an order".into())))).await;
    assert_settles(&api, &[(Timeout, 20)]).await;
    assert!(has_opened(&registry, "api"));
}
