//! A sick dependency opens its circuit whoever gives up first, and nothing else opens it.
#![cfg(all(feature = "axum", feature = "tonic", feature = "testing"))]

#[path = "grpc/puppet.rs"]
#[allow(dead_code, reason = "the gRPC tests use the rest")]
mod puppet;
#[path = "http/settle.rs"]
#[allow(dead_code, reason = "the HTTP tests use the rest")]
mod settle;
#[path = "http/site.rs"]
#[allow(dead_code, reason = "the HTTP tests use the rest")]
mod site;
mod stacks;

mod health {
    mod any_traffic;
    mod rules;
    mod sockets;
}

use tower_hystrix::Registry;
use tower_hystrix::metrics::ChangeKind;

/// Whether the command's circuit has ever left the closed state.
fn has_opened(registry: &Registry, name: &str) -> bool {
    registry
        .timeline()
        .iter()
        .any(|change| matches!(&change.kind, ChangeKind::Circuit { command, .. } if **command == *name))
}
