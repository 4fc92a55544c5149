use std::time::Duration;

use futures_util::FutureExt;
use tower::{Layer, Service};

use super::{Witness, call, explore, race};
use crate::command::registry::Registry;
use crate::layers::limit::semaphore::SemaphoreLayer;
use crate::outcome::Outcome;
use crate::testing::{assert_counts, assert_idle};

#[test]
fn racing_callers_never_pass_the_limit_and_lose_no_permit() {
    explore(|| {
        let (command, witness) = (Registry::new().command("db"), Witness::default());
        let mut service = SemaphoreLayer::new(&command, 2).layer(witness.service());
        let answers = race(4, move |index| match index {
            0 => {
                drop(service.call(()));
                None
            }
            _ => Some(call(service, ()).is_ok()),
        });
        let count = |answer| answers.iter().filter(|given| **given == Some(answer)).count() as u64;
        assert!(witness.peak() <= 2 && witness.calls() >= 2);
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
        let (command, witness) = (Registry::new().command("db"), Witness::default());
        let mut service = SemaphoreLayer::new(&command, 1).queue(3, Duration::MAX).layer(witness.service());
        race(4, move |index| match index {
            0 => drop(service.call(()).now_or_never()),
            _ => assert!(call(service, ()).is_ok()),
        });
        assert_eq!(witness.peak(), 1);
        assert_idle(&command);
    });
}
