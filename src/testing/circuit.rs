use crate::command::Command;
use crate::metrics::CircuitState;

/// Puts the command's circuit in this state, regardless of earlier calls. The circuit then behaves as usual.
///
/// # Panics
///
/// If a setting, such as `breaker.force_open`, holds the circuit in another state.
#[track_caller]
pub fn set_circuit<P>(command: &Command<P>, state: CircuitState) {
    let circuit = command.circuit();
    circuit.lift_force();
    match state {
        CircuitState::Closed => circuit.reset(),
        CircuitState::Open => circuit.trip(),
        CircuitState::HalfOpen => circuit.half_open(),
        CircuitState::ForcedOpen => circuit.force_open(),
        CircuitState::ForcedClosed => circuit.force_closed(),
    }
    assert_eq!(circuit.state(), state, "a setting holds the circuit of command {:?}", command.name());
}
