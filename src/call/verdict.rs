//! Decides how a call ended. Nothing here reads a clock or any state, so it is read and tested as a table.

use crate::outcome::Outcome;
use crate::protocol::DelayedBy;

/// What a layer saw of the end of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The service answered or failed, or a layer turned the call away.
    Returned(Outcome),
    /// The call failed because another command turned a call away.
    RejectedInside,
    /// A cache gave the answer, which may be a failure that it kept.
    Reused { is_failure: bool },
    /// The pool has no room, and jobs whose callers have left hold most of it.
    PoolAbandoned,
    /// The command's own timeout of this many nanoseconds ran out.
    Expired(u64),
    /// A layer gave up at a deadline that is not the command's own.
    GivenUp,
    /// The call's future was dropped.
    Dropped,
}

impl Ending {
    /// Whether the layers further out get an error or a failed response.
    pub(super) fn is_failure(self) -> bool {
        match self {
            Self::Returned(outcome) => outcome.is_unanswered(),
            Self::Reused { is_failure } => is_failure,
            Self::RejectedInside | Self::PoolAbandoned | Self::Expired(_) | Self::GivenUp => true,
            Self::Dropped => false,
        }
    }

    /// Whether this takes the place of what a layer further in has reported, if that has not been counted yet.
    ///
    /// The first failure stands, so that no layer further out can hide it. Only a timeout replaces it, because the
    /// timeout has discarded that answer.
    pub(super) fn replaces(self, earlier: Self) -> bool {
        matches!(self, Self::Expired(_)) || (self.is_failure() && !earlier.is_failure())
    }
}

/// What else is known of a call when it ends.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are the columns of a table")]
pub(super) struct Facts {
    /// The nanoseconds for which the service had the call. Time in a limit's queue is not part of it.
    pub(super) waited: u64,
    /// The wait is abnormally long for this service, and no later call has succeeded.
    pub(super) is_overdue: bool,
    /// A call that started after this one has succeeded.
    pub(super) others_succeed: bool,
    /// The service's latest call was a timeout.
    pub(super) is_timing_out: bool,
    /// Who held the call up, as far as the request's body shows.
    pub(super) delay: DelayedBy,
    /// An enclosing deadline has all but passed.
    pub(super) at_deadline: bool,
    /// A remote caller's deadline has all but passed.
    pub(super) at_remote_deadline: bool,
    pub(super) count_rejections: bool,
}

/// A call's outcome, and whether it is an error in the command's health.
#[inline]
pub(super) fn decide(ending: Ending, facts: &Facts) -> (Outcome, bool) {
    use Ending::{Dropped, Expired, GivenUp, PoolAbandoned, RejectedInside, Returned, Reused};
    use Outcome::{CacheHit, Cancelled, Failure, PoolFull, SemaphoreFull, Timeout};

    // A service that was sent our deadline reports its expiry as a fault of its own.
    let ending = match ending {
        Returned(Timeout) if facts.at_deadline => GivenUp,
        Returned(Failure) if facts.at_remote_deadline => GivenUp,
        other => other,
    };
    match ending {
        Returned(Failure | Timeout) | Expired(_) | GivenUp | Dropped if facts.delay == DelayedBy::Caller => {
            (Cancelled, false)
        }
        Returned(Timeout) | Expired(_) if facts.delay == DelayedBy::Unknown && facts.others_succeed => {
            (Cancelled, false)
        }
        GivenUp | Dropped if facts.is_overdue => (Timeout, true),
        GivenUp | Dropped => (Cancelled, false),
        // The call spent most of its time in a queue, so the cause is a full limit and not a slow service.
        Expired(length) if facts.waited < length / 2 => (Timeout, facts.is_overdue || facts.count_rejections),
        Expired(_) => (Timeout, true),
        PoolAbandoned => (PoolFull, facts.is_timing_out || facts.count_rejections),
        Returned(full @ (SemaphoreFull | PoolFull)) => (full, facts.count_rejections),
        Returned(outcome) => (outcome, outcome.is_fault()),
        RejectedInside => (Failure, false),
        Reused { .. } => (CacheHit, false),
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::*;
    use super::*;
    use crate::outcome::Outcome::*;

    const ERROR: bool = true;
    const NO_ERROR: bool = false;

    #[test]
    fn each_ending_has_the_outcome_in_this_table() {
        let usual = Facts { waited: 100, ..Facts::default() };
        let overdue = Facts { is_overdue: true, ..usual };
        let queued = Facts { waited: 49, ..usual };
        let hystrix = Facts { count_rejections: true, ..queued };
        let uploading = Facts { delay: DelayedBy::Caller, ..overdue };
        let unknown = Facts { delay: DelayedBy::Unknown, ..usual };
        let at_deadline = Facts { at_deadline: true, ..usual };
        let at_remote = Facts { at_remote_deadline: true, ..at_deadline };
        #[rustfmt::skip]
        let table = [
            (Returned(Success),           uploading,                                  Success,           NO_ERROR),
            (Returned(Success),           at_remote,                                  Success,           NO_ERROR),
            (Returned(BadRequest),        overdue,                                    BadRequest,        NO_ERROR),
            (Returned(FallbackRequested), usual,                                      FallbackRequested, NO_ERROR),
            (Returned(Cancelled),         overdue,                                    Cancelled,         NO_ERROR),
            (Reused { is_failure: true }, usual,                                      CacheHit,          NO_ERROR),

            (Returned(Failure),           usual,                                      Failure,           ERROR),
            (Returned(Failure),           at_deadline,                                Failure,           ERROR),
            (Returned(Failure),           at_remote,                                  Cancelled,         NO_ERROR),
            (Returned(Failure),           Facts { is_overdue: true, ..at_remote },    Timeout,           ERROR),
            (Returned(Failure),           uploading,                                  Cancelled,         NO_ERROR),
            (Returned(Failure),           Facts { others_succeed: true, ..unknown },  Failure,           ERROR),
            (RejectedInside,              hystrix,                                    Failure,           NO_ERROR),

            (Returned(Timeout),           queued,                                     Timeout,           ERROR),
            (Returned(Timeout),           at_deadline,                                Cancelled,         NO_ERROR),
            (Returned(Timeout),           Facts { is_overdue: true, ..at_deadline },  Timeout,           ERROR),
            (Expired(100),                at_remote,                                  Timeout,           ERROR),
            (Expired(100),                Facts { waited: 50, ..usual },              Timeout,           ERROR),
            (Expired(100),                queued,                                     Timeout,           NO_ERROR),
            (Expired(100),                Facts { is_overdue: true, ..queued },       Timeout,           ERROR),
            (Expired(100),                hystrix,                                    Timeout,           ERROR),
            (Expired(100),                uploading,                                  Cancelled,         NO_ERROR),
            (Expired(100),                unknown,                                    Timeout,           ERROR),
            (Expired(100),                Facts { others_succeed: true, ..unknown },  Cancelled,         NO_ERROR),

            (Dropped,                     usual,                                      Cancelled,         NO_ERROR),
            (Dropped,                     overdue,                                    Timeout,           ERROR),
            (GivenUp,                     usual,                                      Cancelled,         NO_ERROR),
            (GivenUp,                     overdue,                                    Timeout,           ERROR),
            (Dropped,                     uploading,                                  Cancelled,         NO_ERROR),

            (Returned(SemaphoreFull),     Facts { is_timing_out: true, ..usual },     SemaphoreFull,     NO_ERROR),
            (Returned(SemaphoreFull),     hystrix,                                    SemaphoreFull,     ERROR),
            (Returned(PoolFull),          Facts { is_timing_out: true, ..usual },     PoolFull,          NO_ERROR),
            (Returned(PoolFull),          hystrix,                                    PoolFull,          ERROR),
            (PoolAbandoned,               usual,                                      PoolFull,          NO_ERROR),
            (PoolAbandoned,               Facts { is_timing_out: true, ..usual },     PoolFull,          ERROR),
            (PoolAbandoned,               hystrix,                                    PoolFull,          ERROR),
            (Returned(RateLimited),       hystrix,                                    RateLimited,       NO_ERROR),
            (Returned(CircuitOpen),       hystrix,                                    CircuitOpen,       NO_ERROR),
        ];
        for (ending, facts, outcome, is_error) in table {
            assert_eq!(decide(ending, &facts), (outcome, is_error), "{ending:?} with {facts:?}");
        }
    }

    #[test]
    fn a_later_report_replaces_an_earlier_one_as_in_this_table() {
        let later = [Returned(Success), Dropped, Returned(Failure), Expired(1)];
        #[rustfmt::skip]
        let table = [
            (Returned(Success),            [false, false, true,  true]),
            (Returned(BadRequest),         [false, false, true,  true]),
            (Reused { is_failure: false }, [false, false, true,  true]),
            (Dropped,                      [false, false, true,  true]),
            (Reused { is_failure: true },  [false, false, false, true]),
            (Returned(SemaphoreFull),      [false, false, false, true]),
            (Returned(Failure),            [false, false, false, true]),
            (RejectedInside,               [false, false, false, true]),
            (PoolAbandoned,                [false, false, false, true]),
        ];
        for (earlier, replaced) in table {
            assert_eq!(later.map(|later| later.replaces(earlier)), replaced, "{earlier:?}");
        }
    }
}
