//! A sick dependency opens its circuit whoever gives up first, and nothing else opens it.

mod any_traffic;
mod rules;
mod sockets;

use tower_hystrix::Registry;
use tower_hystrix::metrics::ChangeKind;

/// Whether the command's circuit has ever left the closed state.
fn has_opened(registry: &Registry, name: &str) -> bool {
    registry
        .timeline()
        .iter()
        .any(|change| matches!(&change.kind, ChangeKind::Circuit { command, .. } if **command == *name))
}
