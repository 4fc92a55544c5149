//! Metrics from the callers' point of view: how many calls are in flight, and what each caller finally receives.

use std::array;
use std::fmt;
use std::ops::Index;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Counters;
use super::peak::{MINUTE, Peak};
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

const KINDS: usize = Received::ALL.len();

/// What a caller received from a command's outermost layer, after any retries, hedges and fallbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Received {
    /// The service's answer, either directly or from a cache.
    Answer,
    /// A fallback's answer.
    Fallback,
    /// An expired entry of the shared cache.
    Stale,
    /// An error or a response that blames the request.
    BadRequest,
    /// Any other error, a response that counts as a failure, or a body that broke off.
    Error,
    /// Nothing, because the caller dropped the call before it ended.
    Nothing,
}

impl Received {
    /// Every variant.
    pub const ALL: &[Self] = &[Self::Answer, Self::Fallback, Self::Stale, Self::BadRequest, Self::Error, Self::Nothing];

    /// Returns the name in snake case, as it appears in labels.
    #[must_use]
    pub fn name(self) -> &'static str {
        match self {
            Self::Answer => "answer",
            Self::Fallback => "fallback",
            Self::Stale => "stale",
            Self::BadRequest => "bad_request",
            Self::Error => "error",
            Self::Nothing => "nothing",
        }
    }
}

/// How many callers received each kind of result. Index it with a [`Received`].
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Callers([u64; KINDS]);

impl Callers {
    /// Returns the number of callers whose call has ended.
    #[must_use]
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Iterates over each kind of result and its count, skipping counts of zero.
    pub fn iter(&self) -> impl Iterator<Item = (Received, u64)> {
        Received::ALL.iter().map(|&received| (received, self[received])).filter(|(_, count)| *count > 0)
    }
}

impl Index<Received> for Callers {
    type Output = u64;

    fn index(&self, received: Received) -> &u64 {
        &self.0[received as usize]
    }
}

impl fmt::Debug for Callers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Received {
    /// Returns what a caller receives from an answer with this outcome.
    pub(crate) fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Success | Outcome::CacheHit => Self::Answer,
            Outcome::BadRequest => Self::BadRequest,
            _ => Self::Error,
        }
    }
}

pub(crate) struct CallerMeter {
    peak: Peak,
    /// The most calls that were ever in flight when the service answered one of them.
    answering_peak: AtomicU64,
    received: Counters<KINDS>,
}

impl CallerMeter {
    pub(super) fn new(span: u64) -> Self {
        Self { peak: Peak::default(), answering_peak: AtomicU64::new(0), received: Counters::new(span) }
    }

    pub(super) fn set_span(&self, span: u64) {
        self.peak.set_span(span);
        self.received.set_span(span);
    }

    /// Counts a call that is ending. `in_flight` includes that call. The number in flight falls only when a call ends,
    /// so checking it here finds every peak.
    #[inline]
    pub(crate) fn record(&self, now: Tick, in_flight: u64, received: Received, is_healthy: bool) {
        self.peak.note(now, in_flight);
        if is_healthy && in_flight > self.answering_peak.load(Relaxed) {
            self.answering_peak.fetch_max(in_flight, Relaxed);
        }
        self.received.advance(now);
        self.received.local().add(received as usize, 1);
    }

    /// Returns the calls in flight now, their peak in the window, and their peak in the last minute.
    pub(crate) fn peaks(&self, now: Tick, in_flight: u64) -> [u64; 3] {
        [None, self.peak.in_window(now), self.peak.within(now, MINUTE)].map(|peak| peak.unwrap_or(0).max(in_flight))
    }

    pub(crate) fn answering_peak(&self) -> u64 {
        self.answering_peak.load(Relaxed)
    }

    /// Returns the lifetime and the rolling counts.
    pub(crate) fn counts(&self, now: Tick) -> (Callers, Callers) {
        let (lifetime, rolling) = self.received.read(now, array::from_fn(|index| index));
        (Callers(lifetime), Callers(rolling))
    }
}
