//! How a call ended, what layers did about it, and what a classifier can decide.

use std::fmt;

use crate::error::ErrorKind;

/// How a call ended. Each call has exactly one outcome, whichever layers it crossed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The service answered.
    Success,
    /// The service failed or panicked.
    Failure,
    /// The service did not answer in time.
    Timeout,
    /// A semaphore or an adaptive limit had no room.
    SemaphoreFull,
    /// A thread pool had no room.
    PoolFull,
    /// A rate limit had no room.
    RateLimited,
    /// The circuit was open, so the service was not called.
    CircuitOpen,
    /// The request was at fault. This does not affect the command's health.
    BadRequest,
    /// The service asked for the fallback. This does not affect the command's health.
    FallbackRequested,
    /// The caller left early, or kept the call from finishing.
    Cancelled,
    /// A cache, or a call already in flight, gave the answer.
    CacheHit,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: &[Self] = &[
        Self::Success,
        Self::Failure,
        Self::Timeout,
        Self::SemaphoreFull,
        Self::PoolFull,
        Self::RateLimited,
        Self::CircuitOpen,
        Self::BadRequest,
        Self::FallbackRequested,
        Self::Cancelled,
        Self::CacheHit,
    ];

    /// The name in snake case, as it appears in logs and labels.
    #[must_use]
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Timeout => "timeout",
            Self::SemaphoreFull => "semaphore_full",
            Self::PoolFull => "pool_full",
            Self::RateLimited => "rate_limited",
            Self::CircuitOpen => "circuit_open",
            Self::BadRequest => "bad_request",
            Self::FallbackRequested => "fallback_requested",
            Self::Cancelled => "cancelled",
            Self::CacheHit => "cache_hit",
        }
    }

    /// The kind of error for an answer with this outcome.
    #[inline]
    pub(crate) fn error_kind(self) -> Option<ErrorKind> {
        Some(match self {
            Self::Failure => ErrorKind::Failure,
            Self::Timeout => ErrorKind::Timeout,
            Self::SemaphoreFull => ErrorKind::SemaphoreFull,
            Self::PoolFull => ErrorKind::PoolFull,
            Self::RateLimited => ErrorKind::RateLimited,
            Self::CircuitOpen => ErrorKind::CircuitOpen,
            Self::BadRequest => ErrorKind::BadRequest,
            Self::FallbackRequested => ErrorKind::FallbackRequested,
            Self::Success | Self::Cancelled | Self::CacheHit => return None,
        })
    }

    /// Whether the caller got no real answer. The service's reply to a bad request counts as an answer.
    #[inline]
    pub(crate) fn is_unanswered(self) -> bool {
        !matches!(self, Self::Success | Self::BadRequest | Self::CacheHit)
    }

    /// Whether the service is to blame.
    #[inline]
    pub(crate) fn is_fault(self) -> bool {
        matches!(self, Self::Failure | Self::Timeout)
    }

    /// Whether the service ran, so that the call's duration is its latency.
    #[inline]
    pub(crate) fn has_latency(self) -> bool {
        matches!(self, Self::Success | Self::Failure | Self::Timeout | Self::BadRequest | Self::FallbackRequested)
    }
}

impl From<ErrorKind> for Outcome {
    #[inline]
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Failure => Self::Failure,
            ErrorKind::BadRequest => Self::BadRequest,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::SemaphoreFull => Self::SemaphoreFull,
            ErrorKind::PoolFull => Self::PoolFull,
            ErrorKind::RateLimited => Self::RateLimited,
            ErrorKind::CircuitOpen => Self::CircuitOpen,
            ErrorKind::FallbackRequested => Self::FallbackRequested,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Something a layer did about a call. An action is counted in addition to the call's outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Action {
    /// A fallback answered.
    FallbackSuccess,
    /// A fallback failed or panicked.
    FallbackFailure,
    /// A fallback chose not to answer.
    FallbackDeclined,
    /// A fallback was at its own concurrency limit.
    FallbackRejected,
    /// A fallback was dropped before it finished.
    FallbackCancelled,
    /// A fallback would have run, but is switched off.
    FallbackDisabled,
    /// The shared cache answered a failed call with an expired entry.
    StaleServed,
    /// A failed attempt was repeated.
    Retried,
    /// A second attempt was started while a slow first attempt was still running.
    Hedged,
    /// A retry or a hedge was skipped because the budget was spent.
    BudgetSpent,
    /// A retry or a hedge was skipped because the request's body could not be sent again.
    NotReplayable,
    /// A request joined a batch.
    Collapsed,
    /// An observe-only breaker let through a call that it would have rejected.
    WouldReject,
    /// A failure or a delay was injected on purpose.
    FaultInjected,
}

impl Action {
    /// Every action.
    pub const ALL: &[Self] = &[
        Self::FallbackSuccess,
        Self::FallbackFailure,
        Self::FallbackDeclined,
        Self::FallbackRejected,
        Self::FallbackCancelled,
        Self::FallbackDisabled,
        Self::StaleServed,
        Self::Retried,
        Self::Hedged,
        Self::BudgetSpent,
        Self::NotReplayable,
        Self::Collapsed,
        Self::WouldReject,
        Self::FaultInjected,
    ];

    /// The name in snake case, as it appears in logs and labels.
    #[must_use]
    pub fn name(self) -> &'static str {
        match self {
            Self::FallbackSuccess => "fallback_success",
            Self::FallbackFailure => "fallback_failure",
            Self::FallbackDeclined => "fallback_declined",
            Self::FallbackRejected => "fallback_rejected",
            Self::FallbackCancelled => "fallback_cancelled",
            Self::FallbackDisabled => "fallback_disabled",
            Self::StaleServed => "stale_served",
            Self::Retried => "retried",
            Self::Hedged => "hedged",
            Self::BudgetSpent => "budget_spent",
            Self::NotReplayable => "not_replayable",
            Self::Collapsed => "collapsed",
            Self::WouldReject => "would_reject",
            Self::FaultInjected => "fault_injected",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A classifier's judgement of an answer or an error. It changes how the call is counted, and not the answer itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The service did its job. For an error, this has the same effect as [`Verdict::BadRequest`].
    Success,
    /// The service is at fault. The call counts as an error in the command's health, and the fallback runs.
    Failure,
    /// The request is at fault. The command's health is not affected, and the fallback does not run.
    BadRequest,
    /// Nobody is at fault. The command's health is not affected, but the fallback runs.
    FallbackRequested,
}

impl From<Verdict> for Outcome {
    #[inline]
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Success => Self::Success,
            Verdict::Failure => Self::Failure,
            Verdict::BadRequest => Self::BadRequest,
            Verdict::FallbackRequested => Self::FallbackRequested,
        }
    }
}
