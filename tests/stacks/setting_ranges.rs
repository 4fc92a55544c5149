//! The ends of every setting's range.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{advance, timeout};
use tower_hystrix::RequestContext;
use tower_hystrix::settings::{Setting, Value, ValueKind};
use tower_hystrix::testing::assert_idle;

use crate::support::stack::{Ending, Kind, Request, Stack};

const MOMENT: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_hours(1);

/// The values at both ends of a setting's range, and those just beyond.
fn ends(setting: Setting) -> (Vec<Value>, Vec<Value>) {
    let (mut inside, mut outside): (Vec<Value>, Vec<Value>) = match setting.kind() {
        ValueKind::Flag => (vec![false.into(), true.into()], vec![0.into()]),
        ValueKind::Count(min, max) => {
            let outside = min.checked_sub(1).into_iter().chain([max + 1, u64::MAX]);
            (vec![Value::Count(min), Value::Count(max)], outside.map(Value::Count).collect())
        }
        ValueKind::Duration(min) => {
            let outside = min.checked_sub(Duration::from_nanos(1));
            (vec![min.into(), Duration::MAX.into()], outside.into_iter().map(Value::from).collect())
        }
        ValueKind::Name => (vec!["db".into()], vec!["".into()]),
        kind => panic!("`{setting}` is of a kind that this test does not know: {kind}"),
    };
    if setting.is_optional() { &mut inside } else { &mut outside }.push(Value::Off);
    (inside, outside)
}

/// Calls of every kind, with the circuit closed, open and probing. One that may take for ever is dropped.
async fn exercise(stack: &Stack) {
    let endings = [Ending::Answer, Ending::Fail, Ending::NotFound];
    for round in 0..4 {
        let calls = (0..24).map(|index| {
            let request = Request::new((index % 2 == 0).then_some(index % 5), endings[index as usize % 3]);
            timeout(HOUR, stack.call(request.after(MOMENT * [0, 5, 100, 2_000][index as usize % 4])))
        });
        RequestContext::new().scope(join_all(calls)).await;
        if round == 1 {
            stack.command.circuit().trip();
        }
        advance(HOUR).await;
    }
    stack.assert_balance(4 * 24);
    assert_idle(&stack.command);
}

#[tokio::test(start_paused = true)]
async fn every_setting_works_at_both_ends_of_its_range() {
    for &setting in Setting::ALL {
        for value in ends(setting).0 {
            println!("{setting} = {value}");
            let stack = Stack::inline(&Kind::ALL);
            stack.set(Setting::HedgeDelay, 50 * MOMENT);
            stack.set(Setting::SemaphoreQueue, 2);
            stack.set(Setting::FaultDelayPercent, 10);
            stack.set(Setting::BreakerMinCalls, 1);
            stack.set(setting, value);
            exercise(&stack).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn settings_work_with_all_of_them_at_an_end_at_once() {
    for seed in 0..40 {
        let (stack, mut dice) = (Stack::inline(&Kind::ALL), fastrand::Rng::with_seed(seed));
        // Switches stay on, or most layers would be out of play.
        for &setting in Setting::ALL.iter().filter(|setting| setting.kind() != ValueKind::Flag) {
            let [low, high, ..] = &ends(setting).0[..] else { continue };
            let value = if seed == 0 || (seed > 1 && dice.bool()) { low } else { high };
            if let Err(refusal) = stack.try_set(setting, value.clone()) {
                assert!(refusal.to_string().contains("could never open"), "{refusal}");
            }
        }
        // Billions of retries with no wait between them would work too, but not soon.
        stack.set(Setting::RetryMaxAttempts, 3);
        println!("seed {seed}");
        exercise(&stack).await;
    }
}

#[test]
fn a_value_beyond_its_range_is_refused_by_name_and_changes_nothing() {
    let stack = Stack::inline(&Kind::ALL);
    let in_force = || (stack.command.snapshot().settings, stack.pool.snapshot().settings);
    let before = in_force();
    for &setting in Setting::ALL {
        for value in ends(setting).1 {
            let refusal = stack.try_set(setting, value).unwrap_err().to_string();
            assert!(refusal.contains(setting.name()), "{refusal}");
        }
    }
    assert_eq!(in_force(), before);
}
