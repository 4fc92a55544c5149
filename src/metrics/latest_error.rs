//! Keeps a command's latest error as one short line. Formatting is rate-limited, so that a flood of errors stays
//! cheap.

use std::error::Error as StdError;
use std::fmt::{self, Display, Write};
use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;

const MAX_BYTES: usize = 300;
/// Bounds the chain of sources, which can be a cycle.
const MAX_CAUSES: usize = 16;

/// After a burst of this many errors, only one error in each `INTERVAL` is formatted.
const BURST: u64 = 32;
const INTERVAL: u64 = 10 * MILLISECOND;

/// A command's latest failure or timeout. During a flood of errors it is a sample, at most 10 ms older than the
/// latest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LatestError {
    /// The error and its causes, or the response's status, on one line that is cut after 300 bytes.
    pub text: Arc<str>,
    /// When it happened, by the wall clock.
    pub at: SystemTime,
    /// The other command that this call was using, if the error came from there.
    pub caused_by: Option<Arc<str>>,
}

impl Display for LatestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Default)]
pub(crate) struct ErrorSampler {
    /// The state of the rate limit. Each error that is kept moves this time forward by one `INTERVAL`.
    spent_until: AtomicU64,
    latest: Mutex<Option<LatestError>>,
}

impl ErrorSampler {
    /// Keeps an error, unless the rate limit is exceeded. `describe` writes the error and returns the command that
    /// caused it. It runs user code, so no lock is held around it.
    pub(crate) fn record(&self, now: Tick, describe: impl FnOnce(&mut ErrorLine) -> Option<Arc<str>>) {
        let spend = |until: u64| (until < now.0 + BURST * INTERVAL).then(|| until.max(now.0) + INTERVAL);
        if self.spent_until.fetch_update(Relaxed, Relaxed, spend).is_ok() {
            let mut line = ErrorLine::default();
            // A `Display` that panics must not fail a call whose caller never prints the error.
            let caused_by = catch_unwind(AssertUnwindSafe(|| describe(&mut line))).unwrap_or_default();
            *self.latest.lock() = Some(LatestError { text: line.finish().into(), at: SystemTime::now(), caused_by });
        }
    }

    pub(crate) fn latest(&self) -> Option<LatestError> {
        self.latest.lock().clone()
    }
}

/// Iterates over an error and its sources.
pub(crate) fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source()).take(MAX_CAUSES)
}

/// A buffer for one line of text. It turns control characters into spaces, and fails further writes once it is full.
#[derive(Default)]
pub(crate) struct ErrorLine {
    text: String,
    is_cut: bool,
}

impl ErrorLine {
    /// Appends a colon and `part`. It skips a part that the line already ends with, which happens when an error
    /// prints its own source.
    pub(crate) fn add(&mut self, part: impl Display) {
        let mut written = Self::default();
        let _ = write!(written, "{part}");
        if !self.text.ends_with(written.text.trim()) {
            let colon = if self.text.is_empty() { "" } else { ": " };
            let _ = write!(self, "{colon}{}", written.text.trim());
        }
        self.is_cut |= written.is_cut;
    }

    fn finish(self) -> String {
        match self.text {
            text if self.is_cut => text + "…",
            text if text.is_empty() => "an error with no message".into(),
            text => text,
        }
    }
}

impl Write for ErrorLine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            self.is_cut |= self.text.len() + character.len_utf8() > MAX_BYTES;
            if self.is_cut {
                return Err(fmt::Error);
            }
            self.text.push(if character.is_control() || character.is_whitespace() { ' ' } else { character });
        }
        Ok(())
    }
}
