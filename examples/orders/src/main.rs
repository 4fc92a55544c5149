//! A shop's orders: PostgreSQL through sqlx, a Redis cache, and a shipping service through reqwest.
//!
//! It reads `DATABASE_URL`, `REDIS_URL`, `SHIPPING_URL` and `PORT`. `schema.sql` has its tables.

mod postgres;
mod routes;

use std::env;
use std::time::Duration;

use anyhow::Context;
use axum::routing::{get, post};
use axum::{Json, Router};
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tower_hystrix::{Guard, Registry, StandardLayer};

const POOL_SIZE: u32 = 10;

/// Each client, and the guard that its calls go through.
#[derive(Clone)]
struct App {
    pool: PgPool,
    pg: Guard,
    redis: ConnectionManager,
    cache: Guard,
    http: reqwest::Client,
    shipping: Guard,
    shipping_url: String,
}

fn variable(name: &str) -> anyhow::Result<String> {
    env::var(name).with_context(|| format!("{name} is not set"))
}

impl App {
    /// Nothing connects yet, so the service can start even while a dependency is down.
    fn new(registry: &Registry) -> anyhow::Result<Self> {
        let guard =
            |command, limit, millis| Guard::new(StandardLayer::new(&command, limit, Duration::from_millis(millis)));
        // The circuit decides when to try again, so the client need not back off.
        let reconnect = ConnectionManagerConfig::new().set_number_of_retries(0);
        Ok(Self {
            pool: PgPoolOptions::new().max_connections(POOL_SIZE).connect_lazy(&variable("DATABASE_URL")?)?,
            // A limit of twice the pool's size lets a short queue form for its connections.
            pg: guard(registry.command("postgres").classify_errors(postgres::classify), 2 * POOL_SIZE as usize, 1_000),
            redis: ConnectionManager::new_lazy_with_config(redis::Client::open(variable("REDIS_URL")?)?, reconnect)?,
            cache: guard(registry.command("redis"), 200, 200),
            http: reqwest::Client::new(),
            shipping: guard(registry.command("shipping"), 50, 1_000),
            shipping_url: variable("SHIPPING_URL")?,
        })
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let registry = Registry::new();
    let route = |name| StandardLayer::new(&registry.http_server(name), 500, Duration::from_secs(2));
    let watched = registry.clone();
    let circuits = async move || {
        let commands = watched.snapshot().commands.into_iter();
        Json(commands.map(|command| (command.name.to_string(), command.circuit.to_string())).collect::<Vec<_>>())
    };
    let app = Router::new()
        .route("/products/{id}", get(routes::product).layer(route("GET /products")))
        .route("/orders/{key}", get(routes::order).layer(route("GET /orders")))
        .route("/orders", post(routes::place).layer(route("POST /orders")))
        .route("/shipping/{zone}", get(routes::shipping).layer(route("GET /shipping")))
        .route("/circuits", get(circuits))
        .with_state(App::new(&registry)?);

    let listener = tokio::net::TcpListener::bind(("127.0.0.1", variable("PORT")?.parse()?)).await?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(axum::serve(listener, app).await?)
}
