//! A shop that keeps serving pages while one of its dependencies hangs.
//!
//! `cargo run --release -p storefront` in the repository builds only what the shop uses.
//! `cargo run --release --example storefront --features full` also works in the published package.
//!
//! `shop.rs` is the part to copy. The other files simulate its dependencies and its shoppers.

mod backends;
mod shop;
mod table;
mod traffic;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};
use tower::BoxError;
use tower_hystrix::dashboard::Dashboard;
use tower_hystrix::{Registry, prometheus};

/// A shop that keeps serving pages while one of its dependencies hangs.
#[derive(Parser)]
struct Options {
    /// The port on 127.0.0.1. With 0, a free one is picked.
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// Exits after this long, instead of waiting for Ctrl-C.
    #[arg(long, value_name = "N")]
    seconds: Option<u64>,
    /// A .toml or .properties file of settings, watched for edits.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().without_time().with_target(false).init();
    let Err(error) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("storefront: {error}");
    ExitCode::FAILURE
}

async fn run(Options { port, seconds, config }: Options) -> Result<(), BoxError> {
    let registry = Registry::new();
    if let Some(path) = config {
        registry.watch_file(path)?;
    }

    let behind = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let front = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let front = front.map_err(|error| format!("cannot listen on port {port}: {error}; pick another with --port"))?;
    let address = front.local_addr()?;

    let dashboard = Dashboard::new(&registry).title("storefront");
    let app = shop::routes(&registry, behind.local_addr()?)?
        .nest_service("/hystrix", dashboard.router())
        .route("/hystrix.stream", dashboard.stream())
        .route("/metrics", prometheus::handler(&registry));
    println!("Shop:      http://{address}/product/1");
    println!("Dashboard: http://{address}/hystrix");
    println!("Also:      http://{address}/hystrix.stream and http://{address}/metrics");

    let (incident, pages) = (backends::Incident(Instant::now()), Arc::default());
    tokio::select! {
        result = axum::serve(front, app) => result?,
        result = axum::serve(behind, backends::routes(incident)) => result?,
        result = traffic::drive(address, Arc::clone(&pages)) => result?,
        result = table::print(&registry, incident, &pages) => result?,
        result = tokio::signal::ctrl_c() => result?,
        () = sleep(seconds.map_or(Duration::MAX, Duration::from_secs)) => {}
    }
    Ok(())
}
