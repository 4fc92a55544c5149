//! The shop's dependencies, simulated: two HTTP services on loopback, and a blocking client.

use std::io;
use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

pub const PRODUCTS: u32 = 1_000;

/// Reviews hang for part of every cycle.
#[derive(Clone, Copy)]
pub struct Incident(pub Instant);

impl Incident {
    pub fn is_on(self) -> bool {
        (3..11).contains(&(self.0.elapsed().as_secs() % 20))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Product {
    pub name: String,
    pub aisle: u32,
}

pub fn routes(incident: Incident) -> Router {
    let catalog = async |Path(id): Path<u32>| {
        sleep(Duration::from_millis(fastrand::u64(2..8))).await;
        let product = Product { name: format!("Teapot no. {id}"), aisle: id % 12 };
        (id <= PRODUCTS).then_some(Json(product)).ok_or(StatusCode::NOT_FOUND)
    };
    let reviews = move || async move {
        if incident.is_on() {
            std::future::pending::<()>().await;
        }
        sleep(Duration::from_millis(fastrand::u64(5..30))).await;
        Json(["Short and stout.", "Pours well."])
    };
    Router::new().route("/catalog/{id}", get(catalog)).route("/reviews/{id}", get(reviews))
}

pub fn fetch<T: DeserializeOwned>(
    http: &reqwest::Client,
    url: String,
) -> impl Future<Output = reqwest::Result<T>> + use<T> {
    let request = http.get(url);
    async move { request.send().await?.error_for_status()?.json().await }
}

/// Blocks its thread, as a database driver would.
#[allow(clippy::unnecessary_wraps, reason = "a real one can fail")]
pub fn price_in_cents(id: u32) -> io::Result<Option<u32>> {
    std::thread::sleep(Duration::from_millis(fastrand::u64(3..15)));
    Ok(Some(999 + id % 40 * 100))
}
