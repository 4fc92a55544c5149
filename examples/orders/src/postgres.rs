//! What any service on sqlx and PostgreSQL needs beside its guard.

use sqlx::PgConnection;
use tower_hystrix::Verdict;

/// Tells the errors that a request caused from those that say that the database is sick.
pub fn classify(error: &sqlx::Error) -> Verdict {
    let code = error.as_database_error().and_then(|error| error.code());
    match (error, code.as_deref().and_then(|code| code.get(..2))) {
        // The classes of SQLSTATE for bad data, a broken constraint, and a conflict with another transaction.
        (sqlx::Error::RowNotFound, _) | (_, Some("22" | "23" | "40")) => Verdict::BadRequest,
        _ => Verdict::Failure,
    }
}

/// Has the database give up on this transaction's statements when the guard would. A timeout alone only stops waiting.
pub async fn pass_deadline(tx: &mut PgConnection) -> sqlx::Result<()> {
    if let Some(left) = tower_hystrix::time_left() {
        // Zero would mean no limit.
        let millis = left.as_millis().max(1).to_string();
        sqlx::query("SELECT set_config('statement_timeout', $1, true)").bind(millis).execute(tx).await?;
    }
    Ok(())
}
