//! Random histories through random stacks, on paused time.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` search further.

mod exact;
mod invariants;
mod reference;

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use crate::support::stack::{Ending, Kind, UNBOXED, config, on_paused_time};

/// One or more of these layers, in any order. Half of the stacks have a run of unboxed ones.
fn stacks_of(kinds: &[Kind]) -> impl Strategy<Value = Vec<Kind>> + use<> {
    let any_order = subsequence(kinds.to_vec(), 1..=kinds.len()).prop_shuffle();
    let runs: Vec<_> = UNBOXED.into_iter().filter(|run| run.iter().all(|kind| kinds.contains(kind))).collect();
    (any_order, prop::option::of((select(runs), any::<Index>()))).prop_map(|(mut stack, run)| {
        if let Some((run, at)) = run {
            stack.retain(|kind| !run.contains(kind));
            let at = at.index(stack.len() + 1);
            stack.splice(at..at, run);
        }
        stack
    })
}

fn endings() -> impl Strategy<Value = Ending> {
    prop_oneof![5 => Just(Ending::Answer), 3 => Just(Ending::Fail), 1 => Just(Ending::NotFound), 1 => Just(Ending::Panic)]
}

/// Lets every task run until it waits, with the clock still.
async fn settle() {
    for _ in 0..10 {
        tokio::task::yield_now().await;
    }
}
