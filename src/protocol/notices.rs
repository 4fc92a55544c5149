//! Tells the user, once for each command, that it cannot judge what its service returns.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Fewer than it takes to open a circuit, so that the warning comes first.
const UNMATCHED_IN_A_ROW: u32 = 5;

#[derive(Default)]
pub(super) struct Notices {
    has_classifiers: AtomicBool,
    unmatched: AtomicU32,
    told_of_unmatched: AtomicBool,
    told_of_status: AtomicBool,
}

fn is_first(told: &AtomicBool) -> bool {
    !told.load(Relaxed) && !told.swap(true, Relaxed)
}

impl Notices {
    pub(super) fn expect_matches(&self) {
        self.has_classifiers.store(true, Relaxed);
    }

    pub(super) fn error_was_matched(&self, was_matched: bool, command: &str, error_type: &str) {
        if !self.has_classifiers.load(Relaxed) || self.told_of_unmatched.load(Relaxed) {
            return;
        }
        if was_matched {
            self.unmatched.store(0, Relaxed);
        } else if self.unmatched.fetch_add(1, Relaxed) + 1 >= UNMATCHED_IN_A_ROW && is_first(&self.told_of_unmatched) {
            tracing::warn!(
                ?command,
                error_type,
                "the command keeps failing with an error that none of its classifiers matches, so each is a failure; \
                 classify this type, or make the classified error its source",
            );
        }
    }

    pub(super) fn status_is_unseen(&self, command: &str, response_type: &str) {
        if is_first(&self.told_of_status) {
            tracing::warn!(
                ?command,
                response_type,
                "a plain command cannot see this response's status, so each is a success; turn on the feature `http` \
                 or `reqwest`, use an HTTP or gRPC command, or judge it with `Command::classify_answers`",
            );
        }
    }
}
