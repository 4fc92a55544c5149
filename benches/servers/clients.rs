//! Clients that keep a server busy, and check every answer.

use std::net::SocketAddr;

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus};

use crate::contenders::Load;

pub const CONNECTIONS: usize = 64;

enum Client {
    /// A bare socket does as little as a client can, so it hides nothing of the server's cost.
    Http(TcpStream, Vec<u8>),
    Grpc(HealthClient<Channel>),
}

impl Client {
    async fn connect(load: Load, address: SocketAddr) -> Self {
        let request = match load {
            Load::Get | Load::GetThatWaits | Load::RateLimited => "GET / HTTP/1.1\r\nhost: bench\r\n\r\n".to_owned(),
            Load::Post => {
                format!("POST / HTTP/1.1\r\nhost: bench\r\ncontent-length: 1024\r\n\r\n{}", "x".repeat(1_024))
            }
            Load::Unary => {
                let endpoint = Endpoint::new(format!("http://{address}")).expect("a URL");
                return Self::Grpc(HealthClient::new(endpoint.connect().await.expect("a channel")));
            }
        };
        Self::Http(TcpStream::connect(address).await.expect("a connection"), request.into_bytes())
    }

    async fn call(&mut self) {
        match self {
            Self::Http(socket, request) => {
                socket.write_all(request).await.expect("a request");
                let mut response = [0; 256];
                let length = socket.read(&mut response).await.expect("a response");
                assert!(response.starts_with(b"HTTP/1.1 200") && response[..length].ends_with(b"hello"));
            }
            Self::Grpc(client) => {
                let reply = client.check(HealthCheckRequest::default()).await.expect("a reply");
                assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
            }
        }
    }
}

/// The connections to one server.
pub struct Clients(Vec<Client>);

impl Clients {
    pub async fn connect(load: Load, address: SocketAddr) -> Self {
        Self(join_all((0..CONNECTIONS).map(|_| Client::connect(load, address))).await)
    }

    /// Makes this many calls on each connection, one after another.
    pub async fn call(&mut self, calls_each: usize) {
        let tasks = self.0.drain(..).map(|mut client| async move {
            for _ in 0..calls_each {
                client.call().await;
            }
            client
        });
        self.0 = tasks.collect::<JoinSet<_>>().join_all().await;
    }
}
