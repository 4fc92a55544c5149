//! This crate's results in the words of the recordings.

use tower_hystrix::collapser::NoAnswer;
use tower_hystrix::fallback::FallbackRejected;
use tower_hystrix::{Action, Error, ErrorKind, Outcome};

use super::record::Notes;
use super::stack::{Answer, Broke};

pub fn outcome(outcome: Outcome) -> String {
    match outcome {
        Outcome::SemaphoreFull => "SEMAPHORE_REJECTED".into(),
        Outcome::PoolFull => "THREAD_POOL_REJECTED".into(),
        Outcome::CircuitOpen => "SHORT_CIRCUITED".into(),
        Outcome::CacheHit => "RESPONSE_FROM_CACHE".into(),
        _ => outcome.name().to_uppercase(),
    }
}

pub fn action(action: Action) -> String {
    match action {
        Action::FallbackRejected => "FALLBACK_REJECTION".into(),
        _ => action.name().to_uppercase(),
    }
}

pub fn note_result(notes: &Notes, result: Result<Answer, Error>) {
    match result {
        Ok(Answer { from, by_fallback }) => {
            notes.set("outcome", if by_fallback { "fallback" } else { "value" });
            notes.set("from", from);
        }
        Err(error) => {
            let (name, has_cause) = name_and_cause(&error);
            notes.set("outcome", "error");
            notes.set("error", name);
            notes.set("has_cause", has_cause);
            notes.set("has_fallback_error", fallback_error_is::<Broke>(&error));
        }
    }
}

/// Where Hystrix makes up an exception as the cause of a timeout or a rejection, the error's kind says it here.
fn name_and_cause(error: &Error) -> (&'static str, bool) {
    let (broke, no_answer) = (error.downcast_ref::<Broke>(), error.downcast_ref::<NoAnswer>());
    match (error.kind(), broke, no_answer) {
        _ if fallback_error_is::<FallbackRejected>(error) => ("REJECTED_SEMAPHORE_FALLBACK", broke.is_some()),
        (ErrorKind::Failure, Some(Broke::Item), _) => ("ITEM_ERROR", false),
        (ErrorKind::Failure, _, Some(NoAnswer::Missing)) => ("NO_RESPONSE", false),
        (ErrorKind::Failure, _, Some(NoAnswer::ContextEnded)) => ("CONTEXT_ENDED", false),
        (ErrorKind::Failure, ..) => ("COMMAND_EXCEPTION", broke.is_some()),
        (ErrorKind::BadRequest, ..) => ("BAD_REQUEST", false),
        (ErrorKind::Timeout, ..) => ("TIMEOUT", true),
        (ErrorKind::CircuitOpen, ..) => ("SHORTCIRCUIT", true),
        (ErrorKind::PoolFull, ..) => ("REJECTED_THREAD_EXECUTION", true),
        (ErrorKind::SemaphoreFull, ..) => ("REJECTED_SEMAPHORE_EXECUTION", true),
        _ => ("UNKNOWN_TO_HYSTRIX", false),
    }
}

fn fallback_error_is<E: std::error::Error + 'static>(error: &Error) -> bool {
    error.fallback_error().and_then(|error| error.downcast_ref::<E>()).is_some()
}
