//! The future's own error comes back by value, and goes on into the caller's types.

use std::future::ready;
use std::io;
use std::sync::Arc;

use tower::BoxError;
use tower_hystrix::Outcome::{BadRequest, Failure, FallbackRequested};
use tower_hystrix::guard::InnerError;
use tower_hystrix::testing::{MockError, assert_counts};
use tower_hystrix::{CallError, Error, ErrorKind, Guard, Registry, StandardLayer, TimeoutLayer, UseFallback, Verdict};

use super::calls::{SECOND, kind, standard};

async fn round_trip<E: InnerError<Kind>, Kind>(guard: &Guard, error: E) -> E {
    match guard.run(ready(Err::<(), _>(error))).await {
        Err(CallError::Inner(error)) => error,
        _ => panic!("the error did not come back"),
    }
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_error_is_classified_and_comes_back_by_value() {
    let (db, guard) = standard(1);
    db.clone().classify_errors(|_: &MockError| Verdict::BadRequest);
    assert_eq!(round_trip(&guard, MockError).await, MockError);
    assert!(round_trip(&guard, BoxError::from(MockError)).await.is::<MockError>());
    assert!(round_trip(&guard, anyhow::Error::new(MockError)).await.is::<MockError>());
    assert_eq!(round_trip(&guard, anyhow::Error::new(MockError).context("loading")).await.to_string(), "loading");
    assert_counts(&db, &[(BadRequest, 4)]);

    assert_eq!(round_trip(&guard, io::Error::from_raw_os_error(2)).await.raw_os_error(), Some(2));
    assert_eq!(round_trip(&guard, "down").await, "down");
    assert_eq!(round_trip(&guard, String::from("down")).await, "down");
    round_trip(&guard, Arc::<dyn std::error::Error + Send + Sync>::from(BoxError::from("down"))).await;
    round_trip(&guard, UseFallback).await;
    assert_counts(&db, &[(BadRequest, 4), (Failure, 4), (FallbackRequested, 1)]);
}

#[tokio::test(start_paused = true)]
async fn error_comes_back_through_two_commands_and_a_failed_fallback() {
    let registry = Registry::new();
    let (all, db) = (registry.command("all"), registry.command("db"));
    let guard = Guard::new((TimeoutLayer::new(&all, SECOND), StandardLayer::new(&db, 1, SECOND)));
    let call = guard.run(ready(Err::<(), _>(MockError))).fallback(async |cause| {
        assert_eq!(cause.downcast_ref(), Some(&MockError));
        Err("no spare".into())
    });
    assert!(matches!(call.await, Err(CallError::Inner(MockError))));
    db.circuit().force_open();
    assert_eq!(kind(guard.run(ready(Err::<(), _>(MockError))).await), ErrorKind::Failure);
}

#[tokio::test(start_paused = true)]
async fn question_mark_converts_into_anyhow_and_thiserror_types() {
    #[derive(Debug, thiserror::Error)]
    enum AppError {
        #[error("the database failed")]
        Db(#[from] CallError<MockError>),
    }
    let (db, guard) = standard(1);
    let fail = || guard.run(ready(Err::<(), _>(MockError)));
    let own = async { Ok::<_, AppError>(fail().await?) }.await;
    assert!(matches!(own, Err(AppError::Db(CallError::Inner(MockError)))));
    let any = async { anyhow::Ok(fail().await?) }.await.unwrap_err();
    assert_eq!((any.to_string(), any.root_cause().downcast_ref()), (MockError.to_string(), Some(&MockError)));

    db.circuit().force_open();
    let flat = guard.run(ready(anyhow::Ok(()))).await.map_err(CallError::flatten).unwrap_err();
    assert_eq!(flat.downcast_ref().map(Error::kind), Some(ErrorKind::CircuitOpen));
}

#[tokio::test(start_paused = true)]
async fn responses_and_statuses_hold_none_of_the_errors_text() {
    use axum::response::IntoResponse;
    use http_body_util::BodyExt;
    use tonic::{Code, Status};

    let (db, guard) = standard(1);
    let fail = async || guard.run(ready(Err::<(), _>(io::Error::other("secret")))).await.unwrap_err();

    let (head, body) = fail().await.into_response().into_parts();
    assert_eq!(head.status, 500);
    assert_eq!(body.collect().await.unwrap().to_bytes(), "Internal Server Error");
    assert_eq!(head.extensions.get::<Arc<io::Error>>().unwrap().to_string(), "secret");
    let status = Status::from(fail().await);
    assert_eq!((status.code(), status.message()), (Code::Internal, "failed"));
    assert!(std::error::Error::source(&status).unwrap().is::<io::Error>());

    db.circuit().force_open();
    assert_eq!(fail().await.into_response().status(), 503);
    assert_eq!(Status::from(fail().await).code(), Code::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn error_comes_back_from_a_fallback_that_wraps_the_cause() {
    let (_, guard) = standard(1);
    let wrap = async |cause| Err(anyhow::Error::new(cause).context("no spare").into());
    let result = guard.run(ready(Err::<(), _>(MockError))).fallback(wrap).await;
    assert!(matches!(result, Err(CallError::Inner(MockError))));
}
