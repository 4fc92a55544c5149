//! What the adaptive limit, retries and hedging achieve against a simulated server.

#[path = "../../examples/overload/scenarios.rs"]
mod scenarios;
#[path = "../../examples/overload/simulation.rs"]
mod simulation;

use std::time::Duration;

use tower::{Layer, ServiceBuilder};
use tower_hystrix::{AdaptiveLimitLayer, CircuitBreakerLayer, HedgeLayer, Registry, RetryLayer, TimeoutLayer};

use self::scenarios::{Figures, Limit, Overload, retries, stragglers};
use self::simulation::{Phase, Tally, Work, simulate};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

const SMALL: Overload = Overload { workers: 10, service_time: MILLISECOND, work: Work::Even, length: 200 };
const STEADY: Phase = Phase { length: 100, load: 25.0, workers: 50, work: Work::Even, failing: 0.0 };

fn holds(figures: &Figures) -> bool {
    figures.goodput >= 0.9 && figures.p99 <= 3.0
}

#[track_caller]
fn assert_every_phase_holds(overload: Overload) {
    let figures = overload.run(Limit::Adaptive);
    assert!(figures.iter().all(holds), "{overload:?}: {figures:?}");
}

#[track_caller]
fn assert_whole_run_holds(overload: Overload) {
    let figures = overload.run(Limit::Adaptive);
    assert!(holds(&figures[3]), "{overload:?}: {figures:?}");
}

#[test]
fn adaptive_limit_keeps_goodput_and_latency_with_ten_workers() {
    for service_time in [MILLISECOND, 30 * MILLISECOND, SECOND] {
        assert_every_phase_holds(Overload { service_time, ..SMALL });
        assert_whole_run_holds(Overload { service_time, work: Work::Varied, ..SMALL });
    }
}

#[test]
fn adaptive_limit_keeps_goodput_and_latency_with_a_hundred_workers() {
    assert_every_phase_holds(Overload { workers: 100, length: 150, ..SMALL });
    assert_every_phase_holds(Overload { workers: 100, length: 150, service_time: SECOND, work: Work::Varied });
}

/// The phases are short here, so the way up from 20 weighs on the first. The example runs longer ones.
#[test]
fn adaptive_limit_keeps_goodput_and_latency_with_a_thousand_workers() {
    assert_whole_run_holds(Overload { workers: 1_000, service_time: SECOND, length: 100, ..SMALL });
}

#[test]
fn adaptive_limit_holds_whenever_the_capacity_halves_even_in_a_probe() {
    (140..200).step_by(6).for_each(|length| assert_every_phase_holds(Overload { length, ..SMALL }));
}

#[test]
fn without_a_limit_goodput_collapses() {
    let [.., whole] = SMALL.run(Limit::None);
    assert!(whole.goodput < 0.1, "{whole:?}");
}

#[test]
fn fixed_limit_gives_up_either_latency_or_goodput() {
    let [full, halved, ..] = SMALL.run(Limit::Fixed(20));
    assert!(holds(&full) && halved.p99 > 3.0, "{full:?}, {halved:?}");
    let [full, halved, ..] = SMALL.run(Limit::Fixed(6));
    assert!(full.goodput < 0.7 && holds(&halved), "{full:?}, {halved:?}");
}

/// Plays the phases against `timeout > adaptive limit`, and also gives the limit at the end.
fn adapt(phases: &[Phase]) -> (Vec<Tally>, u64) {
    let command = Registry::new().command("server");
    let guard = (TimeoutLayer::new(&command, 10 * SECOND), AdaptiveLimitLayer::new(&command));
    (simulate(SECOND, phases, 2, |server| guard.layer(server)), command.snapshot().limit.unwrap())
}

#[test]
fn adaptive_limit_ramps_up_to_five_hundred_calls_in_twenty_service_times() {
    let busy = Phase { length: 20, load: 500.0, workers: 1_000, ..STEADY };
    let (tallies, _) = adapt(&[busy, Phase { length: 5, ..busy }]);
    assert_eq!(tallies[1].answers.len(), tallies[1].offered);
}

#[test]
fn adaptive_limit_does_not_drift_up_while_it_is_not_reached() {
    let (tallies, limit) = adapt(&[Phase { length: 3_000, load: 1.0, ..STEADY }]);
    assert_eq!((limit, tallies[0].answers.len()), (20, tallies[0].offered));
}

#[test]
fn adaptive_limit_turns_nothing_away_from_a_server_with_room() {
    for work in [Work::Even, Work::Varied, Work::Stragglers] {
        let roomy = Phase { workers: 200, work, ..STEADY };
        let command = Registry::new().command("server");
        let phases = [roomy, Phase { length: 500, ..roomy }];
        let tallies = simulate(SECOND, &phases, 2, |server| AdaptiveLimitLayer::new(&command).layer(server));
        assert_eq!(tallies[1].answers.len(), tallies[1].offered, "{work:?}");
    }
}

#[test]
fn adaptive_limit_falls_to_its_minimum_in_a_hang_and_does_not_stick_there() {
    let hang = Phase { length: 150, workers: 0, ..STEADY };
    let command = Registry::new().command("server");
    let guard = (AdaptiveLimitLayer::new(&command), TimeoutLayer::new(&command, 10 * SECOND));
    simulate(SECOND, &[STEADY, hang], 2, |server| guard.layer(server));
    assert_eq!(command.snapshot().limit, Some(3), "with the timeout inside");
    assert_eq!(adapt(&[STEADY, hang]).1, 3, "with the timeout outside");

    let (tallies, _) = adapt(&[STEADY, hang, Phase { length: 60, ..STEADY }, STEADY]);
    assert!(tallies[3].answered() > 0.99, "{}", tallies[3].answered());
}

#[test]
fn adaptive_limit_tells_a_slower_service_from_a_queue() {
    let roomy = Phase { workers: 1_000, ..STEADY };
    let slower = Phase { work: Work::Heavy, ..roomy };
    let (tallies, _) = adapt(&[roomy, slower, slower]);
    assert!(tallies[2].answered() > 0.99, "{}", tallies[2].answered());
}

#[test]
fn shedding_overload_does_not_open_the_circuit() {
    let command = Registry::new().command("server");
    let guard =
        ServiceBuilder::new().layer(CircuitBreakerLayer::new(&command)).layer(AdaptiveLimitLayer::new(&command));
    let tallies = simulate(SECOND, &[Phase { load: 150.0, ..STEADY }], 2, |server| guard.service(server));
    assert!(tallies[0].answers.len() >= 4_500, "{} of 5,000", tallies[0].answers.len());
}

#[test]
fn retries_add_at_most_a_fifth_to_the_load_in_an_outage() {
    let tally = retries(1.0, Some(RetryLayer::new(&Registry::new().command("server"))));
    assert!((0.1..=0.2).contains(&tally.added_load()), "{}", tally.added_load());
}

#[test]
fn retries_answer_nearly_every_call_when_one_in_twenty_fails() {
    assert!(retries(0.05, None).answered() < 0.96);
    let tally = retries(0.05, Some(RetryLayer::new(&Registry::new().command("server"))));
    assert!(tally.answered() >= 0.997, "{}", tally.answered());
}

#[test]
fn retries_and_hedges_together_keep_to_one_budget() {
    let command = Registry::new().command("server");
    let guard = (RetryLayer::new(&command), HedgeLayer::new(&command).delay(SECOND / 2), RetryLayer::new(&command));
    let tallies = simulate(SECOND, &[Phase { failing: 1.0, ..STEADY }], 2, |server| guard.layer(server));
    assert!((0.1..=0.2).contains(&tallies[0].added_load()), "{}", tallies[0].added_load());
}

#[test]
fn hedging_cuts_p99_fourfold_for_little_load() {
    let hedged = stragglers(Some(HedgeLayer::new(&Registry::new().command("server"))));
    assert!(hedged.p99() * 4.0 <= stragglers(None).p99(), "{}", hedged.p99());
    assert!(hedged.added_load() <= 0.06, "{}", hedged.added_load());
}

#[test]
fn hedging_at_p95_repeats_one_call_in_twenty_whatever_is_inside_it() {
    let command = Registry::new().command("server");
    let guard = (HedgeLayer::new(&command), TimeoutLayer::new(&command, 100 * SECOND));
    let phase = Phase { length: 500, work: Work::Varied, ..STEADY };
    let tallies = simulate(SECOND, &[phase], 2, |server| guard.layer(server));
    assert!((0.04..=0.06).contains(&tallies[0].added_load()), "{}", tallies[0].added_load());
}
