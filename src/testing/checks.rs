//! Assertions and waits whose panic messages show what actually happened.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::ops::Index;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::error::Elapsed;

use crate::command::Command;
use crate::metrics::{CommandSnapshot, Counts, Event, Events};
use crate::outcome::{Action, Outcome};

const EVENTS_SHOWN: usize = 32;

/// Asserts that the command's calls have had exactly these outcomes, and no other, since it was created.
///
/// # Panics
///
/// If the counts differ. The message includes the whole snapshot.
#[track_caller]
pub fn assert_counts<P>(command: &Command<P>, expected: &[(Outcome, u64)]) {
    assert_exactly(&command.snapshot(), Outcome::ALL, expected);
}

/// Asserts that the command's layers have taken exactly these actions, and no other, since it was created.
///
/// # Panics
///
/// If the counts differ. The message includes the whole snapshot.
#[track_caller]
pub fn assert_actions<P>(command: &Command<P>, expected: &[(Action, u64)]) {
    assert_exactly(&command.snapshot(), Action::ALL, expected);
}

#[track_caller]
fn assert_exactly<K: Copy + Debug + PartialEq>(snapshot: &CommandSnapshot, all: &[K], expected: &[(K, u64)])
where
    Counts: Index<K, Output = u64>,
{
    let wanted = |kind: K| expected.iter().filter(|(given, _)| *given == kind).map(|(_, count)| count).sum::<u64>();
    let wrong: Vec<_> = all
        .iter()
        .filter(|&&kind| snapshot.lifetime[kind] != wanted(kind))
        .map(|&kind| format!("expected {} {kind:?} but counted {}", wanted(kind), snapshot.lifetime[kind]))
        .collect();
    assert!(wrong.is_empty(), "command {:?}: {}\n{snapshot:?}", snapshot.name, wrong.join(", "));
}

/// Asserts that the command has no call in flight, no permit taken and nobody waiting for one.
///
/// # Panics
///
/// If the command is not idle. The message includes the whole snapshot.
#[track_caller]
pub fn assert_idle<P>(command: &Command<P>) {
    let snapshot = command.snapshot();
    let CommandSnapshot { name, in_flight, permits, waiting, .. } = &snapshot;
    assert!(
        in_flight + permits + waiting == 0,
        "command {name:?} is not idle: {in_flight} in flight, {permits} with a permit, {waiting} waiting\n{snapshot:?}",
    );
}

/// Waits for the next event that `matches`, and returns it. Subscribe with
/// [`Registry::events`](crate::Registry::events) before you cause the event.
///
/// # Panics
///
/// If no event matches `within` this time on tokio's clock. The message lists the latest other events.
pub async fn wait_for_event(events: &mut Events, within: Duration, mut matches: impl FnMut(&Event) -> bool) -> Event {
    let mut others = VecDeque::new();
    let search = async {
        loop {
            let event = events.next().await.expect("a stream of events never ends");
            if matches(&event) {
                return event;
            }
            if others.len() == EVENTS_SHOWN {
                others.pop_front();
            }
            others.push_back(event);
        }
    };
    match tokio::time::timeout(within, search).await {
        Ok(event) => event,
        Err(Elapsed { .. }) => panic!("no event matched within {within:?}; the latest were {others:#?}"),
    }
}
