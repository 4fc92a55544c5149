//! Simulated shoppers, who keep arriving however slowly the shop answers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};

use crate::backends::PRODUCTS;

#[derive(Default)]
pub struct Pages {
    pub served: AtomicU64,
    pub failed: AtomicU64,
}

pub async fn drive(shop: SocketAddr, pages: Arc<Pages>) -> reqwest::Result<()> {
    let http = reqwest::Client::builder().no_proxy().build()?;
    let mut arrivals = interval(Duration::from_millis(20));
    arrivals.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        arrivals.tick().await;
        let (request, pages) =
            (http.get(format!("http://{shop}/product/{}", fastrand::u32(1..=PRODUCTS))), pages.clone());
        tokio::spawn(async move {
            let page = async { request.send().await?.error_for_status()?.bytes().await };
            if page.await.is_ok() { &pages.served } else { &pages.failed }.fetch_add(1, Relaxed);
        });
    }
}
