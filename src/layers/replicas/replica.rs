//! One endpoint's command, and whether calls may go to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::command::State;
use crate::command::registry::Registry;
use crate::metrics::CircuitState;
use crate::runtime::clock::Tick;
use crate::settings::{Arg, Setting};

/// Its `Arc` counts the replicas that use a command, since a replica may replace another under the same key.
#[derive(Default)]
struct CommandUsers;

pub(super) struct Replica {
    pub(super) command: Arc<State>,
    /// When the replica got its first call, or its latest probe. Zero before the first call.
    probed: AtomicU64,
    registry: Registry,
    users: Arc<CommandUsers>,
}

impl Replica {
    pub(super) fn new(registry: &Registry, command: &Arc<State>) -> Self {
        let (users, probed) = (command.extension(), AtomicU64::new(0));
        Self { command: command.clone(), probed, registry: registry.clone(), users }
    }

    pub(super) fn is_ejected(&self) -> bool {
        // `is_rejecting` is false until a call has passed a breaker, but the circuit may be forced open before that.
        let circuit = self.command.circuit();
        if self.probed.load(Relaxed) == 0 { circuit.state().is_open() } else { circuit.is_rejecting() }
    }

    /// Whether the replica takes a call now, either as an ordinary call or as a probe.
    pub(super) fn is_available(&self) -> bool {
        let is_probing = || {
            let lease = self.command.tuning.get(Setting::BreakerProbeLease, Arg::NONE);
            self.command.in_flight.get() > 0 && Tick::now() < Tick(self.probed.load(Relaxed)) + lease
        };
        !self.is_ejected() || (self.command.circuit().state() == CircuitState::HalfOpen && !is_probing())
    }

    pub(super) fn note_chosen(&self) {
        if self.probed.load(Relaxed) == 0 || self.is_ejected() {
            self.probed.store(Tick::now().0, Relaxed);
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        // If only the command and this replica hold a reference, no other replica uses the command.
        if Arc::strong_count(&self.users) == 2 {
            self.registry.remove_command(self.command.name());
        }
    }
}
