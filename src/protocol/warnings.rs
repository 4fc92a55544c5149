//! Warns, once for each command, that the command cannot classify what its service returns.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// This is fewer errors than it takes to open a circuit, so the warning comes before the circuit opens.
const UNMATCHED_IN_A_ROW: u32 = 5;

#[derive(Default)]
pub(super) struct Warnings {
    has_classifiers: AtomicBool,
    unmatched: AtomicU32,
    warned_of_unmatched: AtomicBool,
    warned_of_status: AtomicBool,
}

fn is_first(warned: &AtomicBool) -> bool {
    !warned.load(Relaxed) && !warned.swap(true, Relaxed)
}

impl Warnings {
    pub(super) fn note_classifier(&self) {
        self.has_classifiers.store(true, Relaxed);
    }

    pub(super) fn note_error(&self, was_matched: bool, command: &str, error_type: &str) {
        if !self.has_classifiers.load(Relaxed) || self.warned_of_unmatched.load(Relaxed) {
            return;
        }
        if was_matched {
            self.unmatched.store(0, Relaxed);
        } else if self.unmatched.fetch_add(1, Relaxed) + 1 >= UNMATCHED_IN_A_ROW && is_first(&self.warned_of_unmatched)
        {
            tracing::warn!(
                ?command,
                error_type,
                "the command keeps failing with an error that none of its classifiers matches, so each counts as a \
                 failure; classify this type, or make the classified error its source",
            );
        }
    }

    pub(super) fn note_unseen_status(&self, command: &str, response_type: &str) {
        if is_first(&self.warned_of_status) {
            tracing::warn!(
                ?command,
                response_type,
                "a plain command cannot see this response's status, so each counts as a success; turn on the feature \
                 `http` or `reqwest`, use an HTTP or gRPC command, or judge it with `Command::classify_answers`",
            );
        }
    }
}
