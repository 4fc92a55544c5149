use std::time::Duration;

use futures_util::FutureExt;
use tower::{Layer, Service};

use super::{CallCounter, call, explore, race};
use crate::command::registry::Registry;
use crate::layers::limit::semaphore::SemaphoreLayer;
use crate::outcome::Outcome;
use crate::testing::{assert_counts, assert_idle};

#[test]
fn racing_callers_never_pass_the_limit_and_lose_no_permit() {
    explore(|| {
        let (command, counter) = (Registry::new().command("db"), CallCounter::default());
        let mut service = SemaphoreLayer::new(&command, 2).layer(counter.service());
        let answers = race(4, move |index| match index {
            0 => {
                drop(service.call(()));
                None
            }
            _ => Some(call(service, ()).is_ok()),
        });
        let count = |answer| answers.iter().filter(|given| **given == Some(answer)).count() as u64;
        assert!(counter.peak() <= 2 && counter.calls() >= 2);
        assert_counts(
            &command,
            &[(Outcome::Success, count(true)), (Outcome::SemaphoreFull, count(false)), (Outcome::Cancelled, 1)],
        );
        assert_idle(&command);
    });
}

#[test]
fn every_waiter_is_served_however_the_others_end() {
    explore(|| {
        let (command, counter) = (Registry::new().command("db"), CallCounter::default());
        let mut service = SemaphoreLayer::new(&command, 1).queue(3, Duration::MAX).layer(counter.service());
        race(4, move |index| match index {
            0 => drop(service.call(()).now_or_never()),
            _ => assert!(call(service, ()).is_ok()),
        });
        assert_eq!(counter.peak(), 1);
        assert_idle(&command);
    });
}
