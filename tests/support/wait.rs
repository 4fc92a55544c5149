//! Waits for what a peer on another connection brings about.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{Command, Outcome};

/// A timeout that no test means to reach.
pub const LONG: Duration = Duration::from_secs(30);

/// A timeout for calls that never answer.
pub const SHORT: Duration = Duration::from_millis(50);

async fn wait(mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() && started.elapsed() < LONG / 2 {
        sleep(Duration::from_millis(2)).await;
    }
    holds()
}

pub async fn until_in_flight<P>(command: &Command<P>, calls: u64) {
    assert!(wait(|| command.snapshot().in_flight == calls).await, "{:?}", command.snapshot());
}

/// Asserts that the command comes to rest with exactly these outcomes.
pub async fn assert_settles<P>(command: &Command<P>, expected: &[(Outcome, u64)]) {
    let calls: u64 = expected.iter().map(|(_, count)| count).sum();
    wait(|| {
        let snapshot = command.snapshot();
        let counted: u64 = Outcome::ALL.iter().map(|&outcome| snapshot.lifetime[outcome]).sum();
        counted >= calls && snapshot.in_flight + snapshot.permits == 0
    })
    .await;
    assert_counts(command, expected);
    assert_idle(command);
}
