//! An open-loop client: calls are made when they are due, whatever became of earlier ones.

use std::net::SocketAddr;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use http::StatusCode;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::net::{self, Client, FALLBACK};

/// HTTP/2 calls are spread over this many connections.
const CONNECTIONS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With the first byte of its body, which names a replica.
    Answered(u8),
    Fallback,
    Failed,
    /// The caller hung up.
    Late,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// In seconds from the start of the run.
    pub due: f64,
    /// From when it was due, so a client that falls behind hides nothing.
    pub latency: Duration,
    pub ending: Ending,
}

impl Call {
    pub fn is_answered(&self) -> bool {
        matches!(self.ending, Ending::Answered(_))
    }
}

/// When calls are due that arrive at random. Every contender gets the same ones.
pub fn arrivals(rate: f64, seconds: f64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut due: Vec<_> = (0..(rate * seconds) as usize).map(|_| random.f64() * seconds).collect();
    due.sort_by(f64::total_cmp);
    due
}

#[derive(Clone, Copy)]
pub struct Callers {
    pub patience: Duration,
    pub is_http2: bool,
}

impl Callers {
    pub fn waiting(patience: Duration) -> Self {
        Self { patience, is_http2: false }
    }

    pub async fn run(self, server: SocketAddr, start: Instant, due: &[f64]) -> Vec<Call> {
        let clients: Vec<_> =
            (0..if self.is_http2 { CONNECTIONS } else { 1 }).map(|_| net::client(self.is_http2)).collect();
        let mut calls = JoinSet::new();
        for (&due, client) in due.iter().zip(clients.iter().cycle()) {
            let (at, client) = (start + Duration::from_secs_f64(due), client.clone());
            if at > Instant::now() {
                sleep_until(at).await;
            }
            calls.spawn(async move {
                let ending = timeout_at(at + self.patience, call(&client, server)).await;
                let latency = at.elapsed().min(self.patience);
                let ending = ending.ok().filter(|_| latency < self.patience);
                Call { due, latency, ending: ending.map_or(Ending::Late, |ending| ending.unwrap_or(Ending::Failed)) }
            });
        }
        calls.join_all().await
    }
}

pub async fn call(client: &Client, server: SocketAddr) -> Option<Ending> {
    let (head, body) = client.request(net::get(server, "/")).await.ok()?.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await.ok()?;
    match head.status {
        StatusCode::OK => Some(Ending::Answered(*body.first()?)),
        FALLBACK => Some(Ending::Fallback),
        _ => None,
    }
}
