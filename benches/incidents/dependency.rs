//! A dependency that is sick for a while.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tower::BoxError;

use crate::net::{Server, handler};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    None,
    Fails,
    /// Calls are held until the incident is over.
    Hangs,
    /// The same, after the head and half of the body.
    Stalls,
}

#[derive(Clone, Copy)]
pub struct Dependency {
    /// Its answer's first half.
    pub name: &'static str,
    pub fault: Fault,
    pub latency: Duration,
    /// Further calls queue. As in a database, work goes on after its caller has left.
    pub workers: usize,
}

impl Dependency {
    pub fn with(fault: Fault) -> Self {
        Self { name: "a", fault, latency: Duration::from_millis(10), workers: 10_000 }
    }

    /// `sick` is in seconds from `start`.
    pub fn serve(self, start: Instant, sick: &Range<f64>) -> Server {
        let [from, until] = [sick.start, sick.end].map(|seconds| start + Duration::from_secs_f64(seconds));
        let workers = Arc::new(Semaphore::new(self.workers));
        let work = move |fault, workers: Arc<Semaphore>| async move {
            let _worker = workers.acquire().await?;
            match fault {
                Fault::Fails => return Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response()),
                Fault::Hangs => sleep_until(until).await,
                Fault::None | Fault::Stalls => {}
            }
            sleep(self.latency).await;
            let rest = stream::once(async move {
                if fault == Fault::Stalls {
                    sleep_until(until).await;
                }
                "."
            });
            let body = Body::from_stream(stream::iter([self.name]).chain(rest).map(Ok::<_, BoxError>));
            Ok(([(CONTENT_LENGTH, self.name.len() + 1)], body).into_response())
        };
        Server::start(1, || {
            handler(move |_| {
                let fault = if (from..until).contains(&Instant::now()) { self.fault } else { Fault::None };
                let work = tokio::spawn(work(fault, workers.clone()));
                async { work.await? }
            })
        })
    }
}
