use super::{BreakerConfig, CallId, Machine};
use crate::metrics::CircuitState::{Closed, HalfOpen, Open};
use crate::metrics::{Health, Sample};
use crate::outcome::Outcome::{self, Failure, Success, Timeout};
use crate::runtime::clock::Tick;

const CONFIG: BreakerConfig = BreakerConfig {
    observe_only: false,
    tracked_calls: 0,
    tracked_slow_call: 0,
    min_calls: 4,
    error_percent: 50,
    low_traffic: true,
    count_window: 0,
    consecutive_failures: 0,
    slow_call: 0,
    slow_percent: 75,
    open_for: 100,
    max_open_for: 0,
    probes: 1,
    probe_lease: 30,
};

/// A machine with its configuration and its clock.
struct Fixture {
    machine: Machine,
    config: BreakerConfig,
    now: Tick,
}

impl Fixture {
    fn closed(config: BreakerConfig) -> Self {
        let config = BreakerConfig {
            tracked_calls: config.tracked_calls.max(config.count_window),
            tracked_slow_call: config.tracked_slow_call.max(config.slow_call),
            ..config
        };
        Self { machine: Machine::new(), config, now: Tick(1_000) }
    }

    fn half_open(config: BreakerConfig) -> Self {
        let mut fixture = Self::closed(config);
        fixture.machine.half_open();
        fixture
    }

    fn wait(&mut self, nanos: u64) -> &mut Self {
        self.now = self.now + nanos;
        self
    }

    fn admit(&mut self, call: u64) -> Result<(), u64> {
        self.machine.admit(self.now, CallId(call), &self.config)
    }

    fn judge(&mut self, calls: u64, errors: u64, slow: u64) -> crate::metrics::CircuitState {
        self.machine.evaluate(self.now, &self.config, || Health { calls, errors, slow, ..Health::default() });
        self.machine.state()
    }

    fn end_after(&mut self, call: u64, outcome: Outcome, latency: u64) -> crate::metrics::CircuitState {
        let slow = (1..=latency).contains(&self.config.tracked_slow_call);
        let sample =
            Sample { outcome, at: self.now, latency, waited: latency, expired: 0, error: outcome.is_fault(), slow };
        self.machine.record(CallId(call), &sample, &self.config);
        self.judge(0, 0, 0)
    }

    fn end(&mut self, call: u64, outcome: Outcome) -> crate::metrics::CircuitState {
        self.end_after(call, outcome, 1)
    }

    /// Records the outcomes in order, and returns how many it took to open the circuit.
    fn opens_after(&mut self, outcomes: &[Outcome]) -> Option<usize> {
        outcomes.iter().position(|&outcome| self.end(0, outcome) == Open).map(|at| at + 1)
    }

    fn needs_every_call(&self) -> bool {
        self.machine.needs_every_call(&self.config)
    }

    /// Waits out the open time, fails a probe, and returns the new open time.
    fn fail_probe(&mut self) -> u64 {
        self.now = self.machine.open_until(&self.config).unwrap_or(self.now);
        self.admit(1).unwrap();
        assert_eq!(self.end(1, Failure), Open);
        self.admit(2).unwrap_err()
    }
}

#[test]
fn opens_only_with_enough_calls_and_enough_errors() {
    for (calls, errors, state) in [(0, 0, Closed), (3, 3, Closed), (4, 1, Closed), (4, 2, Open), (101, 50, Closed)] {
        assert_eq!(Fixture::closed(CONFIG).judge(calls, errors, 0), state, "{errors} of {calls}");
    }
}

#[test]
fn slow_calls_open_it_only_if_a_slow_call_threshold_is_set() {
    let config = BreakerConfig { slow_call: 10, ..CONFIG };
    for (config, calls, slow, state) in
        [(config, 4, 3, Open), (config, 4, 2, Closed), (config, 3, 3, Closed), (CONFIG, 4, 4, Closed)]
    {
        assert_eq!(Fixture::closed(config).judge(calls, 0, slow), state, "{slow} of {calls}");
    }
}

#[test]
fn needs_successes_only_while_one_could_matter() {
    let mut fixture = Fixture::closed(CONFIG);
    for (calls, errors, needs) in [(3, 0, false), (3, 2, true), (9, 2, false)] {
        fixture.judge(calls, errors, 0);
        assert_eq!(fixture.needs_every_call(), needs, "{errors} of {calls}");
    }
    fixture.end(0, Failure);
    assert!(fixture.needs_every_call(), "a success would end the run of errors");
    fixture.end(0, Success);
    assert!(!fixture.needs_every_call());
    fixture.machine.open(fixture.now);
    assert!(!fixture.needs_every_call());
    assert!(Fixture::half_open(CONFIG).needs_every_call());
    assert!(Fixture::closed(BreakerConfig { tracked_calls: 1, ..CONFIG }).needs_every_call());
}

#[test]
fn a_success_ends_a_run_of_errors_and_a_bad_request_does_not() {
    let config = BreakerConfig { consecutive_failures: 3, ..CONFIG };
    assert_eq!(Fixture::closed(config).opens_after(&[Failure, Failure, Success, Failure, Timeout, Failure]), Some(6));
    assert_eq!(Fixture::closed(config).opens_after(&[Failure, Failure, Outcome::BadRequest, Failure]), Some(4));
    assert_eq!(Fixture::closed(CONFIG).opens_after(&[Failure; 9]), None);
}

#[test]
fn count_window_forgets_its_oldest_call() {
    let config = BreakerConfig { count_window: 4, ..CONFIG };
    assert_eq!(Fixture::closed(config).opens_after(&[Failure; 9]), Some(4));
    assert_eq!(Fixture::closed(config).opens_after(&[Failure, Success, Success, Success].repeat(5)), None);
    assert_eq!(Fixture::closed(config).opens_after(&[vec![Success; 9], vec![Failure; 9]].concat()), Some(11));
    assert_eq!(Fixture::closed(config).judge(9, 9, 0), Closed, "the window of time is not read");
}

#[test]
fn count_window_forgets_slow_calls_too() {
    let mut fixture = Fixture::closed(BreakerConfig { count_window: 4, slow_call: 10, ..CONFIG });
    let states = [10, 10, 1, 1, 10, 10, 10].map(|latency| fixture.end_after(0, Success, latency));
    assert_eq!(states, [Closed, Closed, Closed, Closed, Closed, Closed, Open]);
}

#[test]
fn full_count_window_is_enough_calls() {
    assert_eq!(Fixture::closed(BreakerConfig { count_window: 2, ..CONFIG }).opens_after(&[Failure; 9]), Some(2));
    assert_eq!(Fixture::closed(BreakerConfig { count_window: 8, ..CONFIG }).opens_after(&[Failure; 9]), Some(4));
}

#[test]
fn short_count_window_reads_the_end_of_a_longer_one() {
    let mut fixture = Fixture::closed(BreakerConfig { count_window: 4, tracked_calls: 100, ..CONFIG });
    assert_eq!(fixture.opens_after(&[vec![Success; 9], vec![Failure; 9]].concat()), Some(11));
}

#[test]
fn open_circuit_counts_down_to_its_probe() {
    let mut fixture = Fixture::closed(CONFIG);
    assert_eq!((fixture.admit(1), fixture.machine.open_until(&CONFIG)), (Ok(()), None));
    fixture.machine.open(fixture.now);
    assert_eq!(fixture.admit(2), Err(100));
    assert_eq!(fixture.end(1, Success), Open, "a call from before decides nothing");
    assert_eq!(fixture.wait(99).admit(3), Err(1));
    assert_eq!(fixture.wait(1).admit(4), Ok(()));
    assert_eq!(fixture.machine.state(), HalfOpen);
}

#[test]
fn only_a_verdict_on_the_probe_decides() {
    for &outcome in Outcome::ALL {
        let mut fixture = Fixture::half_open(CONFIG);
        fixture.admit(1).unwrap();
        assert_eq!(fixture.end(2, outcome), HalfOpen, "another call's {outcome}");
        assert_eq!(fixture.admit(3), Err(30));
        let expected = match outcome {
            Success => Closed,
            Failure | Timeout => Open,
            _ => HalfOpen,
        };
        assert_eq!(fixture.end(1, outcome), expected, "{outcome}");
        assert_eq!(fixture.admit(4).is_ok(), expected != Open, "after {outcome}");
    }
}

#[test]
fn slow_probe_fails_only_if_a_slow_call_threshold_is_set() {
    let slow = BreakerConfig { slow_call: 10, ..CONFIG };
    let tracked = BreakerConfig { tracked_slow_call: 10, ..CONFIG };
    for (config, latency, state) in [(slow, 9, Closed), (slow, 10, Open), (tracked, 10, Closed)] {
        let mut fixture = Fixture::half_open(config);
        fixture.admit(1).unwrap();
        assert_eq!(fixture.end_after(1, Success, latency), state);
    }
}

#[test]
fn probe_passes_again_at_any_depth_and_counts_once() {
    let mut fixture = Fixture::half_open(BreakerConfig { probes: 2, ..CONFIG });
    assert_eq!([1, 1, 1, 2, 3].map(|call| fixture.admit(call).is_ok()), [true, true, true, true, false]);
    assert_eq!([1, 1, 2].map(|call| fixture.end(call, Success)), [HalfOpen, HalfOpen, Closed]);
}

#[test]
fn passed_probes_give_up_their_slots_and_one_failure_reopens() {
    let mut fixture = Fixture::half_open(BreakerConfig { probes: 3, ..CONFIG });
    fixture.admit(1).unwrap();
    fixture.end(1, Success);
    assert_eq!([2, 3, 4].map(|call| fixture.admit(call).is_ok()), [true, true, false]);
    assert_eq!([fixture.end(2, Success), fixture.end(3, Failure)], [HalfOpen, Open]);
}

#[test]
fn oldest_probe_is_replaced_when_its_lease_ends() {
    let mut fixture = Fixture::half_open(BreakerConfig { probes: 2, ..CONFIG });
    fixture.admit(1).unwrap();
    fixture.wait(10).admit(2).unwrap();
    assert_eq!(fixture.wait(19).admit(3), Err(1));
    assert_eq!(fixture.wait(1).admit(3), Ok(()));
    assert_eq!(fixture.admit(4), Err(10));
    assert_eq!(
        [fixture.end(1, Failure), fixture.end(2, Success), fixture.end(3, Success)],
        [HalfOpen, HalfOpen, Closed]
    );
}

#[test]
fn lowered_number_of_probes_takes_hold_while_probes_hang() {
    let mut fixture = Fixture::half_open(BreakerConfig { probes: 3, ..CONFIG });
    (1..=3).for_each(|call| fixture.admit(call).unwrap());
    fixture.config.probes = 1;
    assert_eq!([fixture.wait(30).admit(4), fixture.admit(5)], [Ok(()), Err(30)]);
}

#[test]
fn late_probe_still_counts_until_its_slot_is_needed() {
    let mut fixture = Fixture::half_open(CONFIG);
    fixture.admit(1).unwrap();
    assert_eq!(fixture.wait(500).judge(0, 0, 0), HalfOpen);
    assert_eq!(fixture.end(1, Success), Closed);
}

#[test]
fn success_slower_than_the_lease_doubles_it_once() {
    for (outcome, latency, lease) in [(Success, 30, 30), (Success, 31, 60), (Success, 9_999, 60), (Timeout, 99, 30)] {
        let mut fixture = Fixture::half_open(CONFIG);
        fixture.admit(1).unwrap();
        fixture.end_after(2, outcome, latency);
        assert_eq!(fixture.admit(3), Err(lease), "{outcome} after {latency}");
    }
}

#[test]
fn probe_that_meets_its_own_circuit_adds_a_slot_up_to_a_bound() {
    let mut fixture = Fixture::half_open(CONFIG);
    for extra in 1..=12 {
        fixture.admit(1).unwrap();
        fixture.end(1, Outcome::CircuitOpen);
        assert_eq!((10..30).filter(|&call| fixture.admit(call).is_ok()).count(), 1 + extra.min(8));
        (10..30).for_each(|call| assert_eq!(fixture.end(call, Outcome::Cancelled), HalfOpen));
    }
}

#[test]
fn stream_passes_when_its_lease_ends_and_a_hung_head_does_not() {
    let mut fixture = Fixture::half_open(BreakerConfig { probes: 2, ..CONFIG });
    fixture.admit(1).unwrap();
    fixture.admit(2).unwrap();
    fixture.machine.note_streaming(CallId(2));
    assert_eq!(fixture.wait(30).judge(0, 0, 0), HalfOpen);
    assert_eq!(fixture.end(1, Success), Closed);

    let mut fixture = Fixture::half_open(CONFIG);
    fixture.admit(1).unwrap();
    fixture.machine.note_streaming(CallId(1));
    assert_eq!([fixture.wait(29).judge(0, 0, 0), fixture.wait(1).judge(0, 0, 0)], [HalfOpen, Closed]);
}

#[test]
fn renamed_probe_reports_under_its_new_name() {
    let mut fixture = Fixture::half_open(BreakerConfig { probes: 2, ..CONFIG });
    fixture.admit(1).unwrap();
    fixture.admit(2).unwrap();
    fixture.machine.rename(CallId(1), CallId(7));
    assert_eq!(
        [fixture.end(1, Failure), fixture.end(7, Success), fixture.end(2, Success)],
        [HalfOpen, HalfOpen, Closed]
    );
}

#[test]
fn ended_lease_frees_that_slot_unless_it_is_a_stream() {
    let mut fixture = Fixture::half_open(BreakerConfig { probes: 3, ..CONFIG });
    (1..=3).for_each(|call| fixture.admit(call).unwrap());
    fixture.machine.note_streaming(CallId(1));
    fixture.machine.end_lease(CallId(1));
    assert_eq!(fixture.admit(4), Err(30));
    fixture.machine.end_lease(CallId(3));
    assert_eq!([fixture.admit(4), fixture.admit(5)], [Ok(()), Err(30)]);
    assert_eq!([fixture.end(3, Failure), fixture.end(2, Failure)], [HalfOpen, Open]);
}

#[test]
fn open_time_grows_with_failed_probes_and_starts_afresh_once_closed() {
    let mut fixture = Fixture::half_open(BreakerConfig { max_open_for: 1_000, ..CONFIG });
    for most in [200, 400, 800, 1_000, 1_000] {
        let open_time = fixture.fail_probe();
        assert!((most / 2..=most).contains(&open_time), "{open_time} of at most {most}");
    }
    let draws: Vec<_> = (0..20).map(|_| fixture.fail_probe()).collect();
    assert!(draws.iter().any(|draw| *draw != draws[0]), "no jitter in {draws:?}");

    fixture.wait(1_000).admit(1).unwrap();
    assert_eq!(fixture.end(1, Success), Closed);
    fixture.machine.open(fixture.now);
    assert_eq!(fixture.admit(2), Err(100));
}

#[test]
fn open_time_stays_within_its_bounds_after_any_number_of_failures() {
    let growing = BreakerConfig { open_for: 2_000, max_open_for: 30_000, ..CONFIG };
    for failed in [64, 1_025, u32::MAX] {
        assert_eq!([0.0, 1.0].map(|jitter| growing.open_time(failed, jitter)), [30_000, 15_000]);
        assert_eq!([0.0, 1.0].map(|jitter| CONFIG.open_time(failed, jitter)), [100, 100]);
        assert_eq!(BreakerConfig { max_open_for: 10, ..CONFIG }.open_time(failed, 0.5), 100);
    }
    assert_eq!(growing.open_time(0, 1.0), 2_000);
}
