//! What caches hold on the heap.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::http::by_url;
use tower_hystrix::{CacheLayer, Outcome, Registry};

use crate::live_bytes;
use crate::support::process::in_own_process;

const MIB: usize = 1 << 20;
const HOUR: Duration = Duration::from_hours(1);
const FRESH: [(&str, &str); 1] = [("cache-control", "max-age=3600")];

async fn small_answers_keep_no_connections_buffer_alive() {
    let registry = Registry::new();
    let (server, client) = (registry.http_server("server"), registry.http_client("client"));
    let caches = (
        CacheLayer::new(&server, HOUR, by_url).capacity(2_048),
        CacheLayer::new(&client, HOUR, by_url).capacity(2_048),
    );
    let app = Router::new()
        .route("/small/{id}", get(|| async { (FRESH, "ok") }).layer(caches.0.clone()))
        .route("/large", get(|body: axum::body::Bytes| async { body }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, app).into_future());
    let service = caches.1.layer(Client::builder(TokioExecutor::new()).build_http());
    let fetch = async |path: &str, body: Body| {
        let request = Request::get(format!("http://{address}{path}")).body(body).unwrap();
        service.clone().oneshot(request).await.unwrap().collect().await.unwrap().to_bytes().len()
    };
    for id in 0..1_024 {
        if id % 16 == 0 {
            assert_eq!(fetch("/large", vec![0; MIB].into()).await, MIB);
        }
        assert_eq!(fetch(&format!("/small/{id}"), Body::empty()).await, 2);
    }
    fetch("/small/0", Body::empty()).await;
    assert_eq!(client.snapshot().lifetime[Outcome::CacheHit], 1);
    for (side, clear) in [("server", &(|| caches.0.clear()) as &dyn Fn()), ("client", &|| caches.1.clear())] {
        let before = live_bytes();
        clear();
        let held = before - live_bytes();
        println!("1,024 small answers on a {side}: {held} bytes");
        assert!((MIB / 4..2 * MIB).contains(&held), "{side}: {held}");
    }
}

async fn large_answers_are_bounded_and_freed() {
    let (registry, ttl) = (Registry::new(), Duration::from_secs(1));
    let page = || vec![0_u8; 250 * 1_024];
    let origin =
        service_fn(move |_| async move { Response::builder().header(FRESH[0].0, FRESH[0].1).body(Body::from(page())) });
    let http = CacheLayer::new(&registry.http_client("http"), ttl, by_url).layer(origin);
    let plain = CacheLayer::new(&registry.command("plain"), ttl, |id: &u32| Some(*id))
        .layer(service_fn(move |_| async move { Ok::<_, Infallible>(page()) }));
    let fetch = async |id: u32| {
        http.clone().oneshot(Request::get(format!("/{id}")).body(Body::empty()).unwrap()).await.unwrap();
        plain.clone().oneshot(id).await.unwrap();
    };
    let before = live_bytes();
    for id in 0..1_024 {
        fetch(id).await;
    }
    let held = live_bytes() - before;
    println!("1,024 large answers in each of two caches: {held} bytes");
    assert!((2 * 56 * MIB..=2 * 64 * MIB).contains(&held), "{held}");
    for _ in 0..5 {
        tokio::time::advance(ttl).await;
        fetch(0).await;
    }
    println!("five lifetimes later: {} bytes", live_bytes().saturating_sub(before));
    assert!(live_bytes() < before + MIB);
}

#[test]
fn caches_own_their_bytes_and_stay_within_their_bound() {
    in_own_process(measure);
}

#[tokio::main(flavor = "current_thread")]
async fn measure() {
    small_answers_keep_no_connections_buffer_alive().await;
    tokio::time::pause();
    large_answers_are_bounded_and_freed().await;
}
