//! After every step, each caller's result, each count and the circuit equal the reference's.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::FutureExt;
use proptest::prelude::*;
use proptest::sample::Index;
use tokio::task::{JoinError, JoinHandle};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Gate, assert_counts};
use tower_hystrix::{Action, Error, Outcome};

use super::reference::{Reference, Seen, Terms};
use super::{config, endings, on_paused_time, settle, stacks_of};
use crate::support::stack::{Answer, Ending, Kind, Request, Stack};

#[derive(Clone, Debug)]
enum Step {
    Call(Ending),
    Finish(Index),
    Drop(Index),
    Jump(u64),
    Retune(Terms),
}

fn terms() -> impl Strategy<Value = Terms> {
    (1..5_usize, 1..5_usize, 1..200_u64, 1..8_usize, 1..100_u64, prop::bool::weighted(0.1)).prop_map(
        |(limit, threads, timeout, min_calls, open_for, is_forced_open)| Terms {
            limit,
            threads,
            timeout,
            min_calls,
            open_for,
            is_forced_open,
        },
    )
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => endings().prop_map(Step::Call),
        6 => any::<Index>().prop_map(Step::Finish),
        1 => any::<Index>().prop_map(Step::Drop),
        3 => (1..100_u64).prop_map(Step::Jump),
        1 => terms().prop_map(Step::Retune),
    ]
}

fn retune(stack: &Stack, terms: Terms) {
    stack.set(Setting::SemaphoreLimit, terms.limit);
    stack.set(Setting::PoolThreads, terms.threads);
    stack.set(Setting::TimeoutDuration, Duration::from_millis(terms.timeout));
    stack.set(Setting::BreakerForceOpen, terms.is_forced_open);
}

fn seen(result: Result<Result<Answer, Error>, JoinError>) -> Seen {
    match result {
        Ok(Ok(Answer::Real(_))) => Seen::Outcome(Outcome::Success),
        Ok(Ok(Answer::Fallback)) => Seen::Fallback,
        Ok(Err(error)) => Seen::Outcome(error.kind().into()),
        Err(error) if error.is_panic() => Seen::Panic,
        Err(_) => Seen::Outcome(Outcome::Cancelled),
    }
}

async fn replay(kinds: &[Kind], terms: Terms, history: Vec<Step>) {
    let (stack, mut reference) = (Stack::inline(kinds), Reference::new(kinds, terms));
    retune(&stack, terms);
    stack.set(Setting::BreakerMinCalls, terms.min_calls);
    stack.set(Setting::BreakerOpenFor, Duration::from_millis(terms.open_for));
    stack.set(Setting::HealthCountRejections, true);
    // No history is this long. Those of the invariants outlast all three.
    stack.set(Setting::HealthAbandonedAfter, Duration::from_hours(1));
    stack.set(Setting::MetricsWindow, Duration::from_hours(1));
    stack.set(Setting::BreakerProbeLease, Duration::from_hours(1));

    let mut callers: BTreeMap<usize, (Gate, JoinHandle<_>)> = BTreeMap::new();
    let mut results = BTreeMap::new();
    for (at, step) in history.into_iter().enumerate() {
        let running: Vec<_> = reference.running.keys().copied().collect();
        match step {
            Step::Call(ending) => {
                let (gate, request) = (Gate::new(), Request::new(None, ending));
                let call = stack.call(Request { reply: request.reply.behind(&gate), ..request });
                callers.insert(at, (gate, tokio::spawn(call)));
                reference.call(at, ending);
            }
            Step::Finish(_) | Step::Drop(_) if running.is_empty() => {}
            Step::Finish(which) => {
                callers[which.get(&running)].0.open();
                reference.finish(*which.get(&running));
            }
            Step::Drop(which) => {
                callers[which.get(&running)].1.abort();
                reference.cancel(*which.get(&running));
            }
            Step::Jump(millis) => {
                tokio::time::advance(Duration::from_millis(millis)).await;
                reference.jump(millis);
            }
            Step::Retune(new) => {
                reference.terms = Terms { min_calls: terms.min_calls, open_for: terms.open_for, ..new };
                retune(&stack, new);
            }
        }
        settle().await;
        callers
            .retain(|&id, (_, caller)| caller.now_or_never().map(|result| results.insert(id, seen(result))).is_none());
        compare(&stack, &results, &reference);
    }
}

fn compare(stack: &Stack, results: &BTreeMap<usize, Seen>, reference: &Reference) {
    assert_eq!(*results, reference.ended.iter().map(|(id, (_, seen))| (*id, *seen)).collect());
    assert_counts(&stack.command, &reference.ended.values().map(|(outcome, _)| (*outcome, 1)).collect::<Vec<_>>());

    let (now, running) = (stack.command.snapshot(), reference.running.len() as u64);
    let held_in = |kind| if stack.kinds.contains(&kind) { running } else { 0 };
    assert_eq!(now.circuit, reference.circuit());
    assert_eq!(
        now.lifetime[Action::FallbackSuccess],
        results.values().filter(|seen| **seen == Seen::Fallback).count() as u64
    );
    assert_eq!(
        [now.in_flight, stack.mock.in_flight() as u64, now.permits, stack.pool.snapshot().active],
        [running, running, held_in(Kind::Semaphore), held_in(Kind::Pool)],
    );
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn five_layers_in_any_order_do_what_the_reference_does(
        kinds in stacks_of(&[Kind::Fallback, Kind::Breaker, Kind::Semaphore, Kind::Timeout, Kind::Pool]),
        terms in terms(),
        history in prop::collection::vec(steps(), 1..80),
    ) {
        on_paused_time(replay(&kinds, terms, history));
    }
}
