//! Replicas under tower's balancer: ejection, probes, further attempts and discovery.

mod discovery;
mod ejection;
mod grpc;
mod stacks;

use std::time::Duration;

use futures::future::join_all;
use tower::{Service, ServiceExt};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Command, Error, Registry, Replicas, Standard, StandardLayer};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

type Endpoint = Mock<u32, &'static str>;

fn healthy() -> Reply<&'static str> {
    Reply::ok("ada").after(10 * MILLISECOND)
}

#[expect(clippy::needless_pass_by_value, reason = "it is what `Replicas` calls")]
fn stack(replica: Command) -> StandardLayer {
    StandardLayer::new(&replica, 64, SECOND)
}

/// The service `users`, whose replicas are `users:0` and so on.
fn replicas(registry: &Registry, endpoints: &[Endpoint]) -> Replicas<Standard<Endpoint>> {
    Replicas::fixed(registry, &registry.command("users"), endpoints.iter().cloned().enumerate(), stack)
}

/// Makes a hundred calls a second, and gives the errors.
async fn errors<S: Service<u32, Error = Error> + Clone>(service: &S, calls: u32) -> Vec<Error> {
    let call = |id| async move {
        tokio::time::sleep(id * 10 * MILLISECOND).await;
        service.clone().oneshot(id).await.err()
    };
    join_all((0..calls).map(call)).await.into_iter().flatten().collect()
}
