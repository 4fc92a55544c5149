//! Two helpers that any service needs when it guards sqlx and PostgreSQL.

use sqlx::PgConnection;
use tower_hystrix::Verdict;

/// Separates errors that the request caused from errors that mean the database is unhealthy.
pub fn classify(error: &sqlx::Error) -> Verdict {
    let code = error.as_database_error().and_then(|error| error.code());
    match (error, code.as_deref().and_then(|code| code.get(..2))) {
        // The classes of SQLSTATE for bad data, a broken constraint, and a conflict with another transaction.
        (sqlx::Error::RowNotFound, _) | (_, Some("22" | "23" | "40")) => Verdict::BadRequest,
        _ => Verdict::Failure,
    }
}

/// Makes the database cancel this transaction's statements at the guard's deadline. A timeout alone only stops waiting.
pub async fn pass_deadline(tx: &mut PgConnection) -> sqlx::Result<()> {
    if let Some(left) = tower_hystrix::time_left() {
        // Zero would mean no limit.
        let millis = left.as_millis().max(1).to_string();
        sqlx::query("SELECT set_config('statement_timeout', $1, true)").bind(millis).execute(tx).await?;
    }
    Ok(())
}
