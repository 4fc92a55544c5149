//! This crate's results in the words of the recordings.

use serde_json::json;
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
            notes.set(
                "has_fallback_error",
                json!(error.fallback_error().is_some_and(<dyn std::error::Error + Send + Sync>::is::<Broke>)),
            );
        }
    }
}

/// Where Hystrix makes up an exception as the cause of a timeout or a rejection, the error's kind says it here.
fn name_and_cause(error: &Error) -> (&'static str, bool) {
    let (broke, no_answer) = (error.downcast_ref::<Broke>(), error.downcast_ref::<NoAnswer>());
    match (error.kind(), broke, no_answer) {
        _ if error.fallback_error().is_some_and(|error| error.is::<FallbackRejected>()) => {
            ("REJECTED_SEMAPHORE_FALLBACK", broke.is_some())
        }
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
