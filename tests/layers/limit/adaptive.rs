//! `tests/stacks/overload.rs` has what the limit achieves under load.

use futures::future::join_all;
use tower::{Layer, Service};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Mock, Reply, assert_idle};
use tower_hystrix::{AdaptiveLimitLayer, Error, ErrorKind, Registry, SemaphoreLayer};

use crate::support::users::{MILLISECOND, SECOND, ask, command, mock, set};

/// Offers 300 calls at once, this often.
async fn bursts<S: Service<u32, Error = Error> + Clone>(service: &S, times: usize) {
    for _ in 0..times {
        join_all((0..300).map(|id| service.clone().call(id))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn limit_grows_to_fit_bursts_and_keeps_to_its_bounds() {
    let registry = Registry::new();
    let command = registry.command("users");
    let mock = mock(Reply::ok("ada").after(MILLISECOND));
    let service = AdaptiveLimitLayer::new(&command).initial_limit(30).max_limit(200).layer(mock.clone());
    bursts(&service, 1).await;
    assert_eq!(mock.calls(), 30);
    bursts(&service, 5).await;
    assert_eq!((mock.peak(), command.snapshot().limit), (200, Some(200)));

    set(&registry, Setting::AdaptiveMaxLimit, 5);
    set(&registry, Setting::AdaptiveMinLimit, 50);
    assert_eq!(command.snapshot().limit, Some(5));
    set(&registry, Setting::AdaptiveEnabled, false);
    bursts(&service, 1).await;
    assert_eq!((mock.peak(), command.snapshot().limit), (300, None));
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn fast_failures_do_not_pass_for_speed() {
    let command = command();
    let service = AdaptiveLimitLayer::new(&command).layer(mock(Reply::fail()));
    bursts(&service, 10).await;
    assert_eq!(command.snapshot().limit, Some(20));
}

#[tokio::test(start_paused = true)]
async fn callers_that_leave_late_lower_the_limit_and_those_that_leave_early_do_not() {
    for (patience, is_lowered) in [(5 * MILLISECOND, false), (SECOND, true)] {
        let (command, mock) = (command(), mock(Reply::ok("ada").after(10 * MILLISECOND)));
        let service = AdaptiveLimitLayer::new(&command).max_limit(100).layer(mock.clone());
        bursts(&service, 5).await;
        mock.always(Reply::hang());
        assert!(tokio::time::timeout(patience, bursts(&service, 1)).await.is_err());
        assert_eq!(command.snapshot().limit < Some(100), is_lowered, "{patience:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn probe_whose_room_hung_calls_fill_is_given_up() {
    let (command, mock) = (command(), mock(Reply::ok("ada").after(10 * MILLISECOND)));
    let mut service = AdaptiveLimitLayer::new(&command).max_limit(100).layer(mock.clone());
    bursts(&service, 5).await;
    mock.script(vec![Reply::hang(); 60]);
    let _hung: Vec<_> = (0..60).map(|id| service.call(id)).collect();
    mock.always(Reply::ok("ada").after(100 * MILLISECOND));
    bursts(&service, 10).await;
    assert_eq!(ask(&service).await, Err(ErrorKind::SemaphoreFull));

    tokio::time::advance(10 * SECOND).await;
    assert_eq!(ask(&service).await, Err(ErrorKind::SemaphoreFull));
    assert_eq!(ask(&service).await, Ok("ada"));
}

#[tokio::test(start_paused = true)]
async fn semaphore_and_adaptive_limit_share_one_permit_and_the_lower_limit_shows() {
    let (command, mock) = (command(), Mock::<u32, ()>::new(Reply::hang()));
    let mut service = (SemaphoreLayer::new(&command, 50), AdaptiveLimitLayer::new(&command)).layer(mock.clone());
    let _held: Vec<_> = (0..20).map(|id| service.call(id)).collect();
    assert_eq!(ask(&service).await, Err(ErrorKind::SemaphoreFull));
    assert_eq!((mock.calls(), command.snapshot().permits, command.snapshot().limit), (20, 20, Some(20)));
}

#[tokio::test(start_paused = true)]
async fn open_streams_hold_no_permit_and_are_bounded_by_the_maximum() {
    use http_body_util::StreamBody;

    let command = Registry::new().http_client("feed");
    let endless = || StreamBody::new(futures::stream::pending::<std::io::Result<http_body::Frame<bytes::Bytes>>>());
    let feed = |_: http::Request<String>| async { std::io::Result::Ok(http::Response::new(endless())) };
    let mut service = AdaptiveLimitLayer::new(&command).initial_limit(3).max_limit(10).layer(tower::service_fn(feed));
    let mut streams = Vec::new();
    for _ in 0..15 {
        streams.extend(service.call(http::Request::default()).await);
    }
    assert_eq!((command.snapshot().streams, command.snapshot().permits), (10, 0));
    drop(streams);
    assert_eq!(command.snapshot().limit, Some(3));
    assert_idle(&command);
}
