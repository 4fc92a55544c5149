//! The incidents that need little CPU, so the contenders meet each at the same time, on servers of their own.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tower::{BoxError, Layer};
use tower_hystrix::{Registry, StandardLayer};

use crate::contenders::{ALL, Contender, LIMIT, TIMEOUT, boxed, fallback_of};
use crate::dependency::{Dependency, Fault};
use crate::load::{Call, Callers, arrivals};
use crate::net::{Http, Server, calling, client_of, handler};
use crate::score::{cell, during, percent, recovery, row};

pub const PATIENT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Cause {
    Dependency(Dependency),
    /// The dependency hangs, and its client blocks.
    Blocking,
    /// This many calls come at once.
    Burst(usize),
    /// A route waits for one of 10 connections and holds it for 100 ms. Calls come at three times that capacity.
    PoolOverload,
    /// Twice the limit of clients ask the route for a large download, and read none of it.
    SlowReaders,
}

#[derive(Clone)]
pub struct Incident {
    pub cause: Cause,
    /// Calls a second.
    pub rate: f64,
    pub patience: Duration,
    /// In seconds from the start.
    pub sick: Range<f64>,
    pub seconds: f64,
}

pub async fn table(is_wanted: impl Fn(&str) -> bool) {
    let usual = |cause| Incident { cause, rate: 100.0, patience: PATIENT, sick: 2.0..10.0, seconds: 18.0 };
    let brief = |cause| Incident { sick: 1.0..3.0, seconds: 5.0, ..usual(cause) };
    let with = |fault| Cause::Dependency(Dependency::with(fault));
    let busy = Dependency { latency: Duration::from_millis(50), workers: 10, ..Dependency::with(Fault::Hangs) };
    let incidents = [
        ("Hangs, patient callers", usual(with(Fault::Hangs))),
        ("Hangs, impatient callers", Incident { patience: TIMEOUT / 2, ..usual(with(Fault::Hangs)) }),
        ("Stalls in its body", usual(with(Fault::Stalls))),
        ("Blocks its thread", usual(Cause::Blocking)),
        ("Recovers under load", Incident { rate: 150.0, ..usual(Cause::Dependency(busy)) }),
        ("Burst on a healthy one", brief(Cause::Burst(3 * LIMIT))),
        ("Slow readers", brief(Cause::SlowReaders)),
        (
            "I/O-bound overload",
            Incident { rate: 70.0, patience: TIMEOUT, sick: 1.0..7.0, seconds: 11.0, ..usual(Cause::PoolOverload) },
        ),
    ];
    for (name, incident) in incidents.iter().filter(|(name, _)| is_wanted(name)) {
        let runs = join_all(ALL.map(|contender| incident.run(contender, Registry::new()))).await;
        let is_well = |calls: &[Call]| percent(calls, Call::is_answered) >= 90.0;
        let describe = |calls: &Vec<Call>| {
            let recovery = recovery(calls, &(incident.sick.end..incident.seconds), is_well);
            format!("{}, {recovery}", cell(&during(calls, &incident.sick)))
        };
        row(name, &runs.iter().map(describe).collect::<Vec<_>>());
    }
}

impl Incident {
    pub async fn run(&self, contender: Contender, registry: Registry) -> Vec<Call> {
        let (start, sick) = (Instant::now() + Duration::from_millis(200), &self.sick);
        let dependency = match self.cause {
            Cause::Dependency(dependency) => dependency,
            Cause::Blocking => Dependency::with(Fault::Hangs),
            _ => Dependency { latency: Duration::from_millis(100), ..Dependency::with(Fault::None) },
        };
        let dependency = dependency.serve(start, sick);
        let server = Server::start(1, || match self.cause {
            Cause::Dependency(_) | Cause::Burst(_) => {
                calling(contender.client(&registry, client_of(dependency.address)))
            }
            Cause::Blocking => calling(off_thread(contender, &registry, dependency.address)),
            Cause::PoolOverload => contender.route(&registry, pooled()),
            Cause::SlowReaders => contender.route(&registry, downloads()),
        });
        let mut due = arrivals(self.rate, self.seconds);
        match self.cause {
            Cause::Burst(calls) => due.extend(vec![sick.start; calls]),
            Cause::PoolOverload => {
                due.extend(arrivals(300.0 - self.rate, sick.end - sick.start).iter().map(|due| due + sick.start));
            }
            _ => {}
        }
        due.sort_by(f64::total_cmp);
        let readers = async {
            if !matches!(self.cause, Cause::SlowReaders) {
                return;
            }
            let [from, until] = [sick.start, sick.end].map(|seconds| start + Duration::from_secs_f64(seconds));
            sleep_until(from).await;
            let mut readers = Vec::new();
            for _ in 0..2 * LIMIT {
                readers.push(send(server.address, "/download").expect("a connection"));
                sleep(Duration::from_millis(2)).await;
            }
            sleep_until(until).await;
        };
        tokio::join!(Callers::waiting(self.patience).run(server.address, start, &due), readers).0
    }
}

fn send(server: SocketAddr, path: &str) -> std::io::Result<TcpStream> {
    let mut stream = TcpStream::connect(server)?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    Ok(stream)
}

/// A blocking client, on this crate's pool or else on tokio's blocking threads.
fn off_thread(contender: Contender, registry: &Registry, dependency: SocketAddr) -> Http {
    let fetch = move || -> Result<Response, BoxError> {
        send(dependency, "/")?.read_to_end(&mut Vec::new())?;
        Ok("a".into_response())
    };
    if contender != Contender::Hystrix {
        return contender.client(registry, handler(move |_| async move { tokio::task::spawn_blocking(fetch).await? }));
    }
    let command = registry.http_client("dependency");
    let pool = registry.thread_pool("dependency").threads(LIMIT).build().expect("a pool");
    let stack = (fallback_of(&command), StandardLayer::new(&command, LIMIT, TIMEOUT).thread_pool(&pool));
    boxed(stack.layer(handler(move |_| async move { fetch() })))
}

fn pooled() -> Http {
    let connections = Arc::new(Semaphore::new(10));
    handler(move |_| {
        let connections = connections.clone();
        async move {
            let _connection = connections.acquire().await?;
            sleep(Duration::from_millis(100)).await;
            Ok("a".into_response())
        }
    })
}

fn downloads() -> Http {
    let chunk = Bytes::from(vec![0; 64 * 1_024]);
    handler(move |request: Request| {
        let chunks = futures::stream::iter(std::iter::repeat_n(chunk.clone(), 1_024).map(Ok::<_, BoxError>));
        let body = if request.uri().path() == "/download" { Body::from_stream(chunks) } else { Body::from("a") };
        async { Ok(Response::new(body)) }
    })
}
