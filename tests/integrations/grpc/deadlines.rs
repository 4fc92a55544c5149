//! `grpc-timeout`, coming in and going out, and the limits on a stream.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tonic::Code;
use tonic::body::Body;
use tonic::transport::Server;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{CircuitBreakerLayer, Outcome, Registry, StandardLayer, TimeoutLayer};

use crate::support::grpc_service::{Client, Order, ScriptedService, drain, framed, listen, raw, serve, with_header};
use crate::support::wait::{LONG, SHORT, assert_settles};

const SECOND: Duration = Duration::from_secs(1);

fn hang(grpc_timeout: &str) -> http::Request<Body> {
    raw("/test.Scripted/Unary", &[("grpc-timeout", grpc_timeout)], framed(&Order::HANG))
}

#[tokio::test(start_paused = true)]
async fn header_shortens_the_timeout_and_never_lengthens_it() {
    let shorter = [("50m", 50), ("50000u", 50), ("0n", 0)].map(|(header, millis)| (header, millis, Outcome::Cancelled));
    let others = ["2S", "99999999H", "999999999999999999999n", "-5m", "+5m", "5", "m", "5 m", "5s", ""];
    for (header, millis, outcome) in shorter.into_iter().chain(others.map(|header| (header, 1_000, Outcome::Timeout))) {
        let (api, started) = (Registry::new().grpc_server("api"), Instant::now());
        let response = StandardLayer::new(&api, 1, SECOND).layer(ScriptedService).oneshot(hang(header)).await.unwrap();
        assert_eq!(response.headers()["grpc-status"], "4");
        assert_eq!(started.elapsed().as_millis(), millis, "{header}");
        assert_counts(&api, &[(outcome, 1)]);
        assert_idle(&api);
    }
}

#[tokio::test]
async fn deadlines_of_a_real_client_that_a_hung_method_runs_out_open_the_circuit() {
    let (api, (incoming, channel)) = (Registry::new().grpc_server("api"), listen());
    let layer = StandardLayer::new(&api, 30, LONG).breaker(|breaker| breaker.consecutive_failures(1));
    tokio::spawn(Server::builder().layer(layer).add_service(ScriptedService).serve_with_incoming(incoming));
    let scripted = Client(channel);
    assert_eq!(scripted.code(Order::OK).await, Code::Ok);

    futures::future::join_all((0..25).map(|_| scripted.code(with_header("grpc-timeout", "2S", Order::HANG)))).await;
    assert_settles(&api, &[(Outcome::Success, 1), (Outcome::Timeout, 25)]).await;
    assert!(api.circuit().state().is_open());
}

#[tokio::test]
async fn tonics_own_expiry_is_a_timeout_on_the_client() {
    let api = Registry::new().grpc_client("api");
    let (_never_accepts, silent) = listen();
    let scripted = Client(CircuitBreakerLayer::new(&api).layer(silent));
    assert_eq!(scripted.code(with_header("grpc-timeout", "50m", Order::HANG)).await, Code::DeadlineExceeded);

    let (incoming, channel) = listen();
    tokio::spawn(Server::builder().timeout(SHORT).add_service(ScriptedService).serve_with_incoming(incoming));
    assert_eq!(Client(CircuitBreakerLayer::new(&api).layer(channel)).code(Order::HANG).await, Code::Cancelled);
    assert_settles(&api, &[(Outcome::Timeout, 2)]).await;
}

#[tokio::test(start_paused = true)]
async fn client_sends_the_least_of_what_remains() {
    let registry = Registry::new();
    let (outer, api) = (registry.command("outer"), registry.grpc_client("api").send_deadline(true));
    let scripted = Client(TimeoutLayer::new(&api, SECOND * 5).layer(ScriptedService));
    assert_eq!(scripted.unary(Order::OK).await.unwrap(), "5000000u");
    assert_eq!(scripted.unary(with_header("grpc-timeout", "2S", Order::OK)).await.unwrap(), "2S");
    assert_eq!(scripted.unary(with_header("grpc-timeout", "1H", Order::OK)).await.unwrap(), "5000000u");

    let late = service_fn(|()| async {
        sleep(SECOND).await;
        scripted.unary(Order::OK).await
    });
    assert_eq!(TimeoutLayer::new(&outer, SECOND * 3).layer(late).oneshot(()).await.unwrap(), "2000000u");

    registry.source("operator").set(Scope::command("api"), Setting::DeadlineSend, false).unwrap();
    assert_eq!(scripted.unary(Order::OK).await.unwrap(), "real");
}

#[tokio::test]
async fn deadline_crosses_the_wire() {
    let api = Registry::new().grpc_client("api").unary(["/test.Scripted/Unary"]);
    let sent = Client(TimeoutLayer::new(&api, LONG).layer(serve(ScriptedService))).unary(Order::OK).await.unwrap();
    assert!((1..=LONG.as_micros()).contains(&sent.strip_suffix('u').unwrap().parse().unwrap()), "{sent}");
}

#[tokio::test]
async fn callers_short_deadline_harms_no_dependency_either() {
    let registry = Registry::new();
    let (front, back) = (registry.grpc_server("front"), registry.grpc_client("back"));
    let dependency = Client(StandardLayer::new(&back, 4, LONG).layer(serve(ScriptedService)));
    let handler = service_fn(move |_| {
        let dependency = dependency.clone();
        async move { Ok::<_, Infallible>(dependency.unary(Order::HANG).await.unwrap_err().into_http::<Body>()) }
    });
    for header in ["1n", "20m", "200m"] {
        let with_timeout = StandardLayer::new(&front, 4, LONG).layer(handler.clone()).oneshot(hang(header)).await;
        let without = CircuitBreakerLayer::new(&front).layer(handler.clone()).oneshot(hang(header)).await;
        for response in [with_timeout.unwrap(), without.unwrap()] {
            assert!(["1", "4"].contains(&response.headers()["grpc-status"].to_str().unwrap()));
        }
    }
    assert_settles(&front, &[(Outcome::Cancelled, 6)]).await;
    assert_eq!(back.snapshot().health.errors, 0);
    assert!(back.snapshot().lifetime[Outcome::Cancelled] >= 4);
}

#[tokio::test]
async fn idle_stream_ends_with_deadline_exceeded_on_either_side() {
    let registry = Registry::new();
    let (server, client) = (registry.grpc_server("server"), registry.grpc_client("client"));
    let scripted = Client(serve(TimeoutLayer::new(&server, LONG).body_idle(SHORT).layer(ScriptedService)));
    assert_eq!(drain(scripted.count(Order::HANG.after(2)).await.unwrap()).await, (vec![0, 1], Code::DeadlineExceeded));
    assert_settles(&server, &[(Outcome::Timeout, 1)]).await;

    let scripted = Client(TimeoutLayer::new(&client, LONG).body_idle(SHORT).layer(serve(ScriptedService)));
    assert_eq!(drain(scripted.count(Order::HANG).await.unwrap()).await, (vec![], Code::DeadlineExceeded));
    assert_settles(&client, &[(Outcome::Timeout, 1)]).await;
}
