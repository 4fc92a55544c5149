//! A tonic server and client, both guarded, with unary and streaming calls.
//!
//! The service is gRPC's standard `Health`, whose generated code comes as a crate, so no protoc is needed.
//!
//! `cargo run --example tonic_streams --features tonic`

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::{BoxError, Layer};
use tower_hystrix::grpc::{GrpcClient, GrpcServer};
use tower_hystrix::{Command, KeyedLayer, Registry, Standard, StandardLayer};

const SERVING: HealthCheckResponse = HealthCheckResponse { status: ServingStatus::Serving as i32 };

struct Shaky;

#[tonic::async_trait]
impl Health for Shaky {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        match request.get_ref().service.as_str() {
            "shop" => Ok(Response::new(SERVING)),
            "warehouse" => std::future::pending().await,
            _ => Err(Status::not_found("no such service")),
        }
    }

    /// The stream starts successfully, so only its trailers show the failure.
    async fn watch(&self, _: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        Ok(Response::new(stream::iter([Ok(SERVING), Ok(SERVING), Err(Status::unavailable("lost the feed"))]).boxed()))
    }
}

/// A guarded client has a type that can be named.
type Client = HealthClient<Standard<Channel, GrpcClient>>;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let registry = Registry::new();
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let address = incoming.local_addr()?;

    // Each method gets a breaker, a limit and a timeout of its own.
    let per_method = KeyedLayer::per_method(&registry, "server", |command: Command<GrpcServer>, _method| {
        StandardLayer::new(&command, 64, Duration::from_millis(200))
            .breaker(|breaker| breaker.min_calls(2).error_percent(100))
    });
    tokio::spawn(
        Server::builder().layer(per_method).add_service(HealthServer::new(Shaky)).serve_with_incoming(incoming),
    );

    let channel = Channel::from_shared(format!("http://{address}"))?.connect().await?;
    // The descriptors tell the client that `Check` is unary and that `Watch` streams.
    let health = registry.grpc_client("client").descriptors(tonic_health::pb::FILE_DESCRIPTOR_SET);
    let guard = StandardLayer::new(&health, 64, Duration::from_secs(1));
    let mut client: Client = HealthClient::new(guard.layer(channel));

    for service in ["shop", "bakery", "warehouse"] {
        match client.check(HealthCheckRequest { service: service.into() }).await {
            Ok(response) => println!("check {service}: {:?}", response.get_ref().status()),
            Err(status) => println!("check {service}: {:?}, {}", status.code(), status.message()),
        }
    }
    for _ in 0..3 {
        let mut updates = 0;
        let watch = async {
            let mut stream = client.watch(HealthCheckRequest::default()).await?.into_inner();
            while stream.message().await?.is_some() {
                updates += 1;
            }
            Ok::<_, Status>(())
        };
        if let Err(status) = watch.await {
            println!("watch: {updates} updates, then {:?}, {}", status.code(), status.message());
        }
    }
    println!();
    for command in registry.snapshot().commands {
        println!("{:<35} {:<7} {:?}", command.name, command.circuit, command.lifetime);
    }
    Ok(())
}
