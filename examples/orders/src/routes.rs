//! The handlers. Each call to a dependency goes through that dependency's guard.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{ErrorResponse, Result};
use redis::AsyncCommands;
use serde::Deserialize;
use sqlx::error::ErrorKind;
use sqlx::{PgPool, query, query_scalar};
use tower_hystrix::CallError;

use crate::{App, postgres};

/// Maps the caller's mistakes to 4xx. Other errors become a 500, 503 or 504, without the error's text.
fn answer(error: CallError<sqlx::Error>) -> ErrorResponse {
    match &error {
        CallError::Inner(sqlx::Error::RowNotFound) => StatusCode::NOT_FOUND.into(),
        CallError::Inner(sqlx::Error::Database(cause)) if cause.kind() != ErrorKind::Other => {
            StatusCode::CONFLICT.into()
        }
        _ => error.into(),
    }
}

/// Returns a product's name, from the cache if possible. If the cache is down, that counts as a miss.
pub async fn product(State(mut app): State<App>, Path(id): Path<i32>) -> Result<String> {
    let key = format!("product:{id}");
    if let Ok(Some(name)) = app.cache.run(app.redis.get(&key)).fallback(async |_| Ok(None)).await {
        return Ok(name);
    }
    let select = query_scalar("SELECT name FROM products WHERE id = $1").bind(id);
    let name: String = app.pg.run(select.fetch_one(&app.pool)).await.map_err(answer)?;
    let _: Result<(), _> = app.cache.run(app.redis.set_ex(&key, &name, 60)).await;
    Ok(name)
}

/// Returns the quantity of an order.
pub async fn order(State(app): State<App>, Path(key): Path<i64>) -> Result<Json<i32>> {
    let select = query_scalar("SELECT quantity FROM orders WHERE key = $1").bind(key);
    Ok(Json(app.pg.run(select.fetch_one(&app.pool)).await.map_err(answer)?))
}

#[derive(Deserialize)]
pub struct Order {
    /// An idempotency key. The caller can resend an order that timed out without ordering twice.
    key: i64,
    product: i32,
    quantity: i32,
}

pub async fn place(State(app): State<App>, Json(order): Json<Order>) -> Result<StatusCode> {
    app.pg.run(insert(&app.pool, &order)).await.map_err(answer)?;
    Ok(StatusCode::CREATED)
}

async fn insert(pool: &PgPool, order: &Order) -> sqlx::Result<()> {
    let mut tx = pool.begin().await?;
    postgres::pass_deadline(&mut tx).await?;
    let take = query("UPDATE products SET stock = stock - $2 WHERE id = $1");
    take.bind(order.product).bind(order.quantity).execute(&mut *tx).await?;
    let insert = query("INSERT INTO orders (key, product, quantity) VALUES ($1, $2, $3)");
    insert.bind(order.key).bind(order.product).bind(order.quantity).execute(&mut *tx).await?;
    tx.commit().await
}

/// Returns the price of shipping to a zone. The body is read inside the guard, so the timeout covers it.
pub async fn shipping(State(app): State<App>, Path(zone): Path<u16>) -> Result<String> {
    let request = app.http.get(format!("{}/{zone}", app.shipping_url));
    match app.shipping.run(async { request.send().await?.error_for_status()?.text().await }).await {
        Err(CallError::Inner(error)) if error.status() == Some(StatusCode::NOT_FOUND) => {
            Err(StatusCode::NOT_FOUND.into())
        }
        other => Ok(other?),
    }
}
