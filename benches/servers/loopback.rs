//! Real servers on loopback, bare and behind the standard stack. The server has one core and the clients the other.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tonic::Status;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus};
use tower::Layer;
use tower::layer::util::Identity;
use tower_hystrix::{Registry, StandardLayer};

use crate::harness::median;

const CONNECTIONS: usize = 64;
const ROUNDS: usize = 101;
const CALLS_EACH: usize = 25;
const SECOND: Duration = Duration::from_secs(1);

pub fn one_worker() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
}

fn listen(runtime: &Runtime) -> (TcpListener, SocketAddr) {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
    let address = listener.local_addr().expect("an address");
    (listener, address)
}

pub fn serve_axum(runtime: &Runtime, app: Router) -> SocketAddr {
    let (listener, address) = listen(runtime);
    runtime.spawn(axum::serve(listener, app.with_state(())).into_future());
    address
}

/// A client that makes calls one after another.
trait Client: Send + Sized + 'static {
    fn connect(address: SocketAddr) -> impl Future<Output = Self>;

    fn call(&mut self) -> impl Future<Output = ()> + Send;
}

/// It does as little as a client can, so that it hides nothing of the server's cost.
impl Client for TcpStream {
    async fn connect(address: SocketAddr) -> Self {
        Self::connect(address).await.expect("a connection")
    }

    async fn call(&mut self) {
        self.write_all(b"GET / HTTP/1.1\r\nhost: bench\r\n\r\n").await.expect("a request");
        let mut response = [0; 256];
        let length = self.read(&mut response).await.expect("a response");
        assert!(response.starts_with(b"HTTP/1.1 200") && response[..length].ends_with(b"hello"));
    }
}

impl Client for HealthClient<tonic::transport::Channel> {
    async fn connect(address: SocketAddr) -> Self {
        Self::new(Endpoint::new(format!("http://{address}")).expect("a URL").connect().await.expect("a channel"))
    }

    async fn call(&mut self) {
        let reply = self.check(HealthCheckRequest::default()).await.expect("a reply");
        assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
    }
}

/// Calls a second.
async fn round<C: Client>(clients: &mut Vec<C>) -> f64 {
    let start = Instant::now();
    let tasks = clients.drain(..).map(|mut client| async move {
        for _ in 0..CALLS_EACH {
            client.call().await;
        }
        client
    });
    *clients = tasks.collect::<JoinSet<_>>().join_all().await;
    (CONNECTIONS * CALLS_EACH) as f64 / start.elapsed().as_secs_f64()
}

fn compare<C: Client>(name: &str, addresses: [SocketAddr; 2]) {
    let rounds = crate::harness::runtime(crate::harness::Load::A).block_on(async {
        let connect = |address| futures::future::join_all((0..CONNECTIONS).map(move |_| C::connect(address)));
        let (mut bare, mut guarded) = (connect(addresses[0]).await, connect(addresses[1]).await);
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push((round(&mut bare).await, round(&mut guarded).await));
        }
        rounds
    });
    let column = |pick: fn(&(f64, f64)) -> f64| median(rounds.iter().map(pick).collect());
    let (bare, guarded, share) = (column(|round| round.0), column(|round| round.1), column(|round| round.1 / round.0));
    println!("  {name:<50} {bare:>9.0} {guarded:>9.0} {:>8.1}%", share * 100.0);
}

pub fn run() {
    println!("\n{:<52} {:>9} {:>9} {:>9}", "loopback, calls a second (target 95%)", "bare", "guarded", "share");
    let (server, registry) = (one_worker(), Registry::new());

    let guard = StandardLayer::new(&registry.http_server("axum"), 64, SECOND).fallback(|_| async { Ok("sorry") });
    let hello = || get(async || "hello");
    let routes = [
        ("axum, control: bare on both sides", hello()),
        ("axum, control: a layer that does nothing", hello().layer(Identity::new())),
        ("axum, HTTP/1", hello().layer(guard)),
    ];
    for (name, route) in routes {
        compare::<TcpStream>(name, [hello(), route].map(|route| serve_axum(&server, Router::new().route("/", route))));
    }

    let guard = StandardLayer::new(&registry.grpc_server("tonic"), 64, SECOND);
    let guard = guard.fallback(|_| async { Ok(Status::unavailable("sorry")) });
    let (_reporter, health) = tonic_health::server::health_reporter();
    let servers = [
        ("tonic, control: bare on both sides", Server::builder().add_service(health.clone())),
        ("tonic, unary", Server::builder().add_service(guard.layer(health.clone()))),
    ];
    for (name, router) in servers {
        let addresses = [Server::builder().add_service(health.clone()), router].map(|router| {
            let (listener, address) = listen(&server);
            server.spawn(router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))));
            address
        });
        compare::<HealthClient<_>>(name, addresses);
    }
}
