//! Retries and hedges of HTTP and gRPC requests.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, Method, Request, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use prost::Message;
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::Action::{Hedged, NotReplayable, Retried};
use tower_hystrix::Outcome::{Failure, Success, Timeout};
use tower_hystrix::http::{FailedStatus, HttpClient};
use tower_hystrix::retry::{Idempotent, Retry};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{assert_actions, assert_counts, assert_idle};
use tower_hystrix::{HedgeLayer, Registry, RetryLayer, TimeoutLayer, grpc};

use crate::support::users::{MILLISECOND, SECOND, timed};

#[derive(Clone, Debug, PartialEq)]
struct Seen {
    headers: HeaderMap,
    data: Bytes,
    trailers: Option<HeaderMap>,
}

/// Reads each request whole, and gives the next answer. `None` hangs, and after the last it answers 200.
#[derive(Clone, Default)]
struct Origin {
    answers: Arc<Mutex<VecDeque<Option<Response>>>>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Origin {
    fn answering<T: IntoResponse>(answers: impl IntoIterator<Item = Option<T>>) -> Self {
        let answers = answers.into_iter().map(|answer| answer.map(T::into_response)).collect();
        Self { answers: Arc::new(Mutex::new(answers)), ..Self::default() }
    }

    fn failing_once() -> Self {
        Self::answering([Some(StatusCode::SERVICE_UNAVAILABLE)])
    }

    fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    async fn answer(self, request: Request<Body>) -> Response {
        let (head, body) = request.into_parts();
        let Ok(body) = body.collect().await else { return StatusCode::BAD_GATEWAY.into_response() };
        let seen = Seen { headers: head.headers, trailers: body.trailers().cloned(), data: body.to_bytes() };
        self.seen.lock().unwrap().push(seen);
        let answer = self.answers.lock().unwrap().pop_front();
        match answer {
            Some(Some(answer)) => answer,
            Some(None) => std::future::pending().await,
            None => StatusCode::OK.into_response(),
        }
    }

    fn router(&self) -> Router {
        let origin = self.clone();
        Router::new().fallback(move |request| origin.answer(request))
    }

    async fn serve(&self) -> SocketAddr {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, self.router()).into_future());
        address
    }
}

fn kibibyte() -> Bytes {
    (0..1_024_u32).map(|at| (at % 251) as u8).collect()
}

/// A body of unknown length, each of whose frames takes a millisecond to come.
fn trickle(frames: impl IntoIterator<Item = std::io::Result<Frame<Bytes>>, IntoIter: Send + 'static>) -> Body {
    Body::new(StreamBody::new(stream::iter(frames).then(|frame| async {
        tokio::time::sleep(MILLISECOND).await;
        frame
    })))
}

fn kibibytes(count: usize) -> Body {
    trickle((0..count).map(|_| Ok(Frame::data(kibibyte()))))
}

fn put<B>(body: B) -> Request<B> {
    Request::put("/").body(body).unwrap()
}

fn retry() -> RetryLayer<HttpClient> {
    RetryLayer::new(&Registry::new().http_client("origin")).jitter(false)
}

#[tokio::test(start_paused = true)]
async fn only_idempotent_or_marked_requests_are_sent_again() {
    for (method, mark, all, attempts) in [
        (Method::GET, None, false, 2),
        (Method::PUT, None, false, 2),
        (Method::DELETE, None, false, 2),
        (Method::POST, None, false, 1),
        (Method::PATCH, None, false, 1),
        (Method::POST, Some(true), false, 2),
        (Method::POST, None, true, 2),
        (Method::GET, Some(false), true, 1),
    ] {
        let mut request = Request::builder().method(&method).body(Body::empty()).unwrap();
        mark.map(|mark| request.extensions_mut().insert(Idempotent(mark)));
        let (origin, layer) = (Origin::failing_once(), if all { retry().idempotent() } else { retry() });
        layer.layer(origin.router()).oneshot(request).await.unwrap();
        assert_eq!(origin.seen().len(), attempts, "{method} marked {mark:?}, all idempotent: {all}");
    }
}

#[tokio::test(start_paused = true)]
async fn streamed_body_is_replayed_with_its_trailers() {
    let trailers = HeaderMap::from_iter([(http::header::ETAG, 7.into())]);
    let frames = [Frame::data(kibibyte()), Frame::data("end".into()), Frame::trailers(trailers.clone())];
    let origin = Origin::answering([Some(StatusCode::BAD_GATEWAY); 2]);
    retry().layer(origin.router()).oneshot(put(trickle(frames.map(Ok)))).await.unwrap();
    let data = [kibibyte(), "end".into()].concat().into();
    assert_eq!(origin.seen(), vec![Seen { headers: HeaderMap::new(), data, trailers: Some(trailers) }; 3]);
}

#[tokio::test(start_paused = true)]
async fn body_that_an_attempt_dropped_half_read_goes_on_from_its_start() {
    let (origin, reads) = (Origin::default(), Mutex::new(vec![2, 0].into_iter()));
    let fickle = service_fn(async |mut request: Request<Body>| {
        let Some(frames) = reads.lock().unwrap().next() else { return Ok(origin.clone().answer(request).await) };
        for _ in 0..frames {
            request.frame().await.unwrap().unwrap();
        }
        Err("the connection broke")
    });
    retry().layer(fickle).oneshot(put(kibibytes(5))).await.unwrap();
    assert_eq!(origin.seen()[0].data, kibibyte().repeat(5));
}

#[tokio::test(start_paused = true)]
async fn body_over_the_cap_is_sent_once_and_whole() {
    let in_memory = |count| Body::from(kibibyte().repeat(count));
    let ready = |count| Body::from_stream(stream::repeat(Ok::<_, Infallible>(kibibyte())).take(count));
    for body in [in_memory, ready, kibibytes] {
        for (count, attempts, action) in [(64, 2, Retried), (65, 1, NotReplayable)] {
            let (command, origin) = (Registry::new().http_client("origin"), Origin::failing_once());
            RetryLayer::new(&command).layer(origin.router()).oneshot(put(body(count))).await.unwrap();
            let sent: Vec<_> = origin.seen().into_iter().map(|seen| seen.data).collect();
            assert_eq!(sent, vec![kibibyte().repeat(count); attempts]);
            assert_actions(&command, &[(action, 1)]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn endless_body_is_read_no_further_ahead_than_the_cap() {
    for (frame, most) in [(kibibyte(), 5), (Bytes::new(), 1_024)] {
        let read = Arc::new(Mutex::new(0));
        let counter = read.clone();
        let frames = stream::repeat(Ok::<_, Infallible>(frame)).inspect(move |_| *counter.lock().unwrap() += 1);
        let _call = retry().max_body(4_096).layer(Origin::default().router()).call(put(Body::from_stream(frames)));
        assert_eq!(*read.lock().unwrap(), most);
    }
}

#[tokio::test(start_paused = true)]
async fn recording_keeps_no_buffer_that_a_small_frame_was_cut_from() {
    let buffer = kibibyte();
    let frames = [0, 1, 2].map(|at| Ok(Frame::data(buffer.slice(at..=at))));
    let attempts = Mutex::new(Vec::new());
    let service = service_fn(async |request: Request<Body>| {
        let data = request.collect().await.unwrap().to_bytes().to_vec();
        attempts.lock().unwrap().push((data, buffer.is_unique()));
        Err::<Response, _>("the connection broke")
    });
    retry().layer(service).oneshot(put(trickle(frames))).await.unwrap_err();
    assert_eq!(*attempts.lock().unwrap(), vec![(vec![0, 1, 2], true); 3]);
}

#[tokio::test(start_paused = true)]
async fn body_that_broke_is_not_sent_again() {
    let (command, origin) = (Registry::new().http_client("origin"), Origin::default());
    let body = trickle([Ok(Frame::data(kibibyte())), Err(std::io::Error::other("disk"))]);
    let response = RetryLayer::new(&command).layer(origin.router()).oneshot(put(body)).await.unwrap();
    assert_eq!((response.status(), origin.seen()), (StatusCode::BAD_GATEWAY, vec![]));
    assert_actions(&command, &[(NotReplayable, 1)]);
}

#[tokio::test(start_paused = true)]
async fn service_decides_how_long_to_wait_or_that_it_is_no_use() {
    const PUSHBACK: &str = "grpc-retry-pushback-ms";
    for (header, value, expected) in [
        ("retry-after", "3", (200, 3_000)),
        ("retry-after", "Sun, 06 Nov 1994 08:49:39 GMT", (200, 2_000)),
        ("retry-after", "0", (200, 50)),
        ("retry-after", "soon", (200, 50)),
        ("retry-after", "6", (429, 0)),
        ("retry-after", "99999999999999999999999", (429, 0)),
        (PUSHBACK, "700", (200, 700)),
        (PUSHBACK, "-1", (429, 0)),
    ] {
        let headers = [(header, value), ("date", "Sun, 06 Nov 1994 08:49:37 GMT")];
        let origin = Origin::answering([Some((StatusCode::TOO_MANY_REQUESTS, headers))]);
        let (response, millis) = timed(retry().layer(origin.router()).oneshot(put(Body::empty()))).await;
        assert_eq!((response.unwrap().status().as_u16(), millis), expected, "{header}: {value}");
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_share_the_time_that_a_grpc_request_allows() {
    let origin = Origin::answering([(); 3].map(|()| Some(Status::unavailable("").into_http::<Body>())));
    let layer = RetryLayer::new(&Registry::new().grpc_client("origin")).idempotent().jitter(false);
    let request = Request::post("/").header("grpc-timeout", "120m").body(Body::empty()).unwrap();
    layer.layer(origin.router()).oneshot(request).await.unwrap();
    let allowed: Vec<_> = origin.seen().iter().map(|seen| seen.headers["grpc-timeout"].clone()).collect();
    assert_eq!(allowed, ["120m", "70000000n"]);
}

#[tokio::test(start_paused = true)]
async fn route_is_retried_with_its_body_and_keeps_its_length_limit() {
    let (command, origin) = (Registry::new().http_server("origin"), Origin::failing_once());
    let response = origin.router().layer(RetryLayer::new(&command)).oneshot(put(kibibytes(2))).await.unwrap();
    assert_eq!((response.status(), &origin.seen()[1].data[..]), (StatusCode::OK, &kibibyte().repeat(2)[..]));
    assert_counts(&command, &[(Failure, 1), (Success, 1)]);

    let app = Router::new().fallback(async |_: Bytes| ()).layer(RetryLayer::new(&command));
    let limited = Body::new(http_body_util::Limited::new(kibibytes(2), 1_500));
    assert_eq!(app.oneshot(put(limited)).await.unwrap().status(), StatusCode::PAYLOAD_TOO_LARGE);
}

#[tokio::test(start_paused = true)]
async fn hedge_waits_for_no_body_that_is_still_being_sent() {
    for (count, action) in [(5, Hedged), (50, NotReplayable)] {
        let (command, origin) = (Registry::new().http_client("origin"), Origin::answering([None::<()>]));
        let service = HedgeLayer::new(&command).idempotent().delay(10 * MILLISECOND).layer(origin.router());
        let answer = tokio::time::timeout(SECOND, service.oneshot(put(kibibytes(count)))).await;
        assert_eq!(answer.is_ok(), action == Hedged);
        assert_actions(&command, &[(action, 1)]);
    }
}

#[tokio::test]
async fn hyper_client_sends_the_same_bytes_and_headers_again() {
    async fn check<B>(body: B)
    where
        B: http_body::Body<Data = Bytes, Error = Infallible> + Unpin + Send + 'static,
        Retry<Client<HttpConnector, B>, HttpClient>: Service<Request<B>, Error: std::fmt::Debug>,
    {
        let origin = Origin::failing_once();
        let request = Request::put(format!("http://{}/", origin.serve().await)).body(body).unwrap();
        let client = Client::builder(TokioExecutor::new()).build_http();
        retry().layer(client).oneshot(request).await.map(drop).unwrap();
        let seen = origin.seen();
        assert_eq!((&seen[0], &seen[0].data), (&seen[1], &kibibyte()));
        assert_eq!(seen[1].headers["content-length"], "1024");
    }

    check(Full::new(kibibyte())).await;
    check(Full::new(kibibyte()).boxed()).await;
    check(Full::new(kibibyte()).boxed_unsync()).await;
}

#[tokio::test]
async fn tonic_channel_retries_and_hedges_a_call_that_is_marked() {
    let unavailable = || Some(Status::unavailable("").into_http::<Body>());
    let serving = Some(grpc::message(HealthCheckResponse { status: 1 }.encode_to_vec()).map(Body::new));
    let origin = Origin::answering([unavailable(), unavailable(), None, serving]);
    let channel = Channel::from_shared(format!("http://{}", origin.serve().await)).unwrap().connect_lazy();
    let registry = Registry::new();
    let command = registry.grpc_client("health");
    // The hedge is switched on once the attempt that it is meant for is next.
    let hedge = |on: bool| {
        let (scope, setting) = (Scope::command("health"), Setting::HedgeEnabled);
        registry.source("test").set(scope, setting, on).unwrap();
    };
    hedge(false);
    let retry = RetryLayer::new(&command);
    let mut client = HealthClient::new((retry, HedgeLayer::new(&command).delay(MILLISECOND)).layer(channel));
    let message = HealthCheckRequest { service: "s".repeat(1_024) };

    assert_eq!(client.check(message.clone()).await.unwrap_err().code(), Code::Unavailable);
    let mut request = tonic::Request::new(message);
    request.extensions_mut().insert(Idempotent(true));
    let (answer, ()) = tokio::join!(biased; client.check(request), async { hedge(true) });
    assert_eq!(answer.unwrap().get_ref().status, 1);
    assert_eq!(origin.seen(), vec![origin.seen()[0].clone(); 4]);
    assert_counts(&command, &[(Failure, 2), (Success, 1), (tower_hystrix::Outcome::Cancelled, 1)]);
    assert_actions(&command, &[(Retried, 1), (Hedged, 1)]);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn grpc_call_is_not_sent_again_because_its_caller_chose_another_http_method() {
    let origin = Origin::answering([Some(Status::unavailable("").into_http::<Body>())]);
    let layer = RetryLayer::new(&Registry::new().grpc_server("origin"));
    layer.layer(origin.router()).oneshot(put(kibibytes(1))).await.unwrap();
    assert_eq!(origin.seen().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn looking_ahead_in_a_body_does_not_excuse_a_service_that_never_reads_it() {
    let registry = Registry::new();
    let command = registry.http_client("origin");
    let hung = service_fn(|_| std::future::pending::<std::io::Result<Response>>());
    let stack = (TimeoutLayer::new(&command, SECOND), RetryLayer::new(&command));
    stack.layer(hung).oneshot(put(kibibytes(1))).await.unwrap_err();
    assert_counts(&command, &[(Timeout, 1)]);

    let command = registry.grpc_client("chat");
    let hung = service_fn(|_| std::future::pending::<std::io::Result<Response>>());
    let request = Request::new(tonic::body::Body::new(kibibytes(1)));
    TimeoutLayer::new(&command, SECOND).layer(hung).oneshot(request).await.unwrap_err();
    assert_counts(&command, &[(Timeout, 1)]);
}

#[tokio::test(start_paused = true)]
async fn write_is_hedged_only_if_marked_and_a_conditional_one_is_not_retried_either() {
    for (method, condition, mark, hedged, retried) in [
        (Method::GET, true, None, 2, 2),
        (Method::DELETE, false, None, 1, 2),
        (Method::PUT, false, None, 1, 2),
        (Method::PUT, true, None, 1, 1),
        (Method::PUT, true, Some(true), 2, 2),
    ] {
        let request = || {
            let mut request = Request::builder().method(&method).body(Body::empty()).unwrap();
            request.headers_mut().extend(condition.then(|| (http::header::IF_MATCH, 7.into())));
            mark.map(|mark| request.extensions_mut().insert(Idempotent(mark)));
            request
        };
        let (slow, failing) = (Origin::answering([None::<StatusCode>]), Origin::failing_once());
        let hedge = HedgeLayer::new(&Registry::new().http_client("origin")).delay(MILLISECOND);
        drop(tokio::time::timeout(SECOND, hedge.layer(slow.router()).oneshot(request())).await);
        retry().layer(failing.router()).oneshot(request()).await.unwrap();
        assert_eq!([slow.seen().len(), failing.seen().len()], [hedged, retried], "{method} {condition} {mark:?}");
    }
}

#[tokio::test]
async fn slow_delete_gets_its_own_answer_over_a_socket() {
    let is_there = Arc::new(Mutex::new(true));
    let delete = move || async move {
        if !std::mem::take(&mut *is_there.lock().unwrap()) {
            return StatusCode::NOT_FOUND;
        }
        tokio::time::sleep(100 * MILLISECOND).await;
        StatusCode::NO_CONTENT
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = Request::delete(format!("http://{}/", listener.local_addr().unwrap())).body(Body::empty()).unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(delete)).into_future());
    let hedge = HedgeLayer::new(&Registry::new().http_client("origin")).delay(MILLISECOND);
    let service = hedge.layer(Client::builder(TokioExecutor::new()).build_http());
    assert_eq!(service.oneshot(request).await.unwrap().status(), 204);
}

#[tokio::test(start_paused = true)]
async fn callers_with_the_same_retry_after_come_back_later_and_apart() {
    let origin = Origin::answering([Some((StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "2")])); 10]);
    let service = retry().jitter(true).layer(origin.router());
    let calls = (0..10).map(|_| timed(service.clone().oneshot(Request::new(Body::empty()))));
    let waits: std::collections::BTreeSet<_> =
        futures::future::join_all(calls).await.into_iter().map(|(_, wait)| wait).collect();
    assert!(waits.len() >= 5 && waits.iter().all(|wait| (2_000..=2_500).contains(wait)), "{waits:?}");
}

#[tokio::test]
async fn filter_sees_the_status_of_a_failed_response() {
    for (first, last) in [(StatusCode::SERVICE_UNAVAILABLE, 200), (StatusCode::INTERNAL_SERVER_ERROR, 500)] {
        let address = Origin::answering([Some(first)]).serve().await;
        let layer = retry().only_if(|cause| cause.downcast_ref().is_some_and(|FailedStatus(status)| *status == 503));
        let service = layer.layer(Client::builder(TokioExecutor::new()).build_http());
        let request = Request::get(format!("http://{address}/")).body(Body::empty()).unwrap();
        assert_eq!(service.oneshot(request).await.unwrap().status(), last);
    }
}

#[tokio::test(start_paused = true)]
async fn filter_sees_the_code_of_a_failed_grpc_call() {
    for (code, attempts) in [(Code::Unavailable, 2), (Code::Internal, 1)] {
        let origin =
            Origin::answering([Some(Status::new(code, "").into_http::<Body>()), Some(Status::ok("").into_http())]);
        let layer = RetryLayer::new(&Registry::new().grpc_client("origin")).idempotent();
        let layer = layer
            .only_if(|cause| cause.downcast_ref::<Status>().is_some_and(|status| status.code() == Code::Unavailable));
        layer.layer(origin.router()).oneshot(put(Body::empty())).await.unwrap();
        assert_eq!(origin.seen().len(), attempts, "{code}");
    }
}
