use tokio::net::TcpSocket;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::Layer;
use tower_hystrix::{Outcome, Registry, Replicas, RetryLayer, StandardLayer};

use super::SECOND;

#[tokio::test]
async fn tonic_client_loses_no_call_to_a_replica_that_refuses_connections() {
    let sockets = [(); 3].map(|()| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    });
    let addresses = sockets.each_ref().map(|socket| socket.local_addr().unwrap());
    let [_not_listening, up @ ..] = sockets;
    for socket in up {
        let incoming = TcpIncoming::from(socket.listen(16).unwrap()).with_nodelay(Some(true));
        let (_, health) = tonic_health::server::health_reporter();
        tokio::spawn(Server::builder().add_service(health).serve_with_incoming(incoming));
    }

    let registry = Registry::new();
    let command = registry.grpc_client("health");
    let channels =
        addresses.map(|address| (address, Endpoint::new(format!("http://{address}")).unwrap().connect_lazy()));
    let replicas = Replicas::fixed(&registry, &command, channels, |replica| {
        StandardLayer::new(&replica, 64, 60 * SECOND).breaker(|breaker| breaker.open_for(3_600 * SECOND))
    });
    let mut client = HealthClient::new(RetryLayer::new(&command).idempotent().layer(replicas));
    // On a task of its own, so that the future is shown to be `Send`.
    let calls = async move {
        for _ in 0..200 {
            client.check(HealthCheckRequest::default()).await.unwrap();
        }
        client
    };
    let _client = tokio::spawn(calls).await.unwrap();

    let [down, up @ ..] = addresses.map(|address| registry.grpc_client(&format!("health:{address}")).snapshot());
    assert_eq!((down.lifetime[Outcome::Failure], down.circuit.is_open()), (5, true));
    assert_eq!(up.iter().map(|replica| replica.lifetime[Outcome::Success]).sum::<u64>(), 200);
}
