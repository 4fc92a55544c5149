use std::time::Duration;

use shuttle::future::block_on;
use tower::{Layer, Service, service_fn};

use super::{CallCounter, advance, call, explore, race};
use crate::command::Command;
use crate::command::registry::Registry;
use crate::layers::circuit_breaker::CircuitBreakerLayer;
use crate::metrics::{ChangeKind, CircuitState};

const OPEN_FOR: Duration = Duration::from_secs(5);

fn due_for_a_probe() -> Command {
    let command = Registry::new().command("db");
    command.circuit().trip();
    advance(OPEN_FOR);
    command
}

#[test]
fn the_last_of_several_racing_failures_opens_the_circuit() {
    explore(|| {
        let command = Registry::new().command("db");
        let service =
            CircuitBreakerLayer::new(&command).min_calls(3).layer(service_fn(async |()| Err::<(), _>("down")));
        race(3, move |_| call(service, ()));
        assert_eq!(command.circuit().state(), CircuitState::Open);
    });
}

#[test]
fn a_success_that_races_a_failure_over_the_line_opens_the_circuit_by_the_next_call() {
    explore(|| {
        let command = Registry::new().command("db");
        let inner = service_fn(async |index| if index < 2 { Err("down") } else { Ok(()) });
        let service = CircuitBreakerLayer::new(&command).min_calls(3).layer(inner);
        let racer = service.clone();
        race(3, move |index| call(racer, index));
        let _ = call(service, 3);
        assert_eq!(command.circuit().state(), CircuitState::Open);
    });
}

#[test]
fn racing_callers_get_exactly_the_probes_allowed() {
    explore(|| {
        let (command, counter) = (due_for_a_probe(), CallCounter::default());
        let mut service = CircuitBreakerLayer::new(&command).probes(2).layer(counter.service());
        let calls = race(4, move |_| service.call(()));
        assert_eq!(counter.calls(), 2);
        for call in calls {
            let _ = block_on(call);
        }
        assert_eq!(command.circuit().state(), CircuitState::Closed);
    });
}

#[test]
fn probes_that_are_dropped_in_a_race_leave_their_slot_free() {
    explore(|| {
        let command = due_for_a_probe();
        let service = CircuitBreakerLayer::new(&command).layer(CallCounter::default().service());
        let mut racer = service.clone();
        race(3, move |_| drop(racer.call(())));
        assert!(call(service, ()).is_ok());
        assert_eq!(command.circuit().state(), CircuitState::Closed);
    });
}

#[test]
fn racing_changes_form_one_chain_that_ends_in_the_state_that_calls_meet() {
    explore(|| {
        let registry = Registry::new();
        let command = registry.command("db");
        let service = CircuitBreakerLayer::new(&command).layer(CallCounter::default().service());
        let (steered, racer) = (command.clone(), service.clone());
        race(3, move |index| match index {
            0 => steered.circuit().trip(),
            1 => steered.circuit().reset(),
            _ => drop(call(racer, ())),
        });
        let mut state = CircuitState::Closed;
        for change in registry.timeline() {
            let ChangeKind::Circuit { from, to, .. } = change.kind else { unreachable!() };
            assert_eq!(std::mem::replace(&mut state, to), from);
        }
        assert_eq!(call(service, ()).is_err(), state.is_open());
        assert_eq!(command.circuit().state(), state);
    });
}
