//! A user's layer turns calls away, and they are counted as it says.

use std::future::ready;
use std::task::{Context, Poll};

use futures::future::Either;
use tower::layer::layer_fn;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::Outcome::{RateLimited, Success};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    Action, CallError, CircuitState, Command, Error, ErrorKind, FallbackLayer, Guard, Rejection, StandardLayer,
    TimeoutLayer,
};

use super::calls::{SECOND, standard};

#[derive(Clone)]
struct Closed<S>(S, Command);

impl<S: Service<Request, Response: 'static, Error = Error>, Request> Service<Request> for Closed<S> {
    type Response = S::Response;
    type Error = Error;
    type Future = Either<S::Future, Rejection<S::Response>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, _: Request) -> Self::Future {
        Either::Right(self.1.reject(self.1.error(ErrorKind::RateLimited).retry_in(SECOND).with_source(MockError)))
    }
}

#[tokio::test(start_paused = true)]
async fn rejection_is_counted_once_as_its_kind_wherever_the_layer_stands() {
    let (db, _) = standard(1);
    let mock = Mock::new(Reply::ok(1));
    let (ours, inner) = (StandardLayer::new(&db, 1, SECOND), TimeoutLayer::new(&db, SECOND));
    let closed = (layer_fn(|inner| Closed(inner, db.clone())), inner);
    let buffered = ServiceBuilder::new().layer(ours.clone()).buffer(1).layer(&closed).service(mock.clone());
    for _ in 0..10 {
        let errors = [
            closed.layer(mock.clone()).oneshot(()).await.unwrap_err(),
            (&ours, &closed).layer(mock.clone()).oneshot(()).await.unwrap_err(),
            buffered.clone().oneshot(()).await.unwrap_err(),
        ];
        for error in errors {
            assert_eq!((error.kind(), error.retry_after()), (ErrorKind::RateLimited, Some(SECOND)));
        }
    }
    assert_counts(&db, &[(RateLimited, 30)]);
    assert_eq!((db.circuit().state(), mock.calls()), (CircuitState::Closed, 0));
    assert_idle(&db);
}

#[tokio::test(start_paused = true)]
async fn rejection_is_the_guards_error_even_if_its_source_has_the_futures_type() {
    let (db, _) = standard(1);
    let guard = Guard::new((layer_fn(|inner| Closed(inner, db.clone())), StandardLayer::new(&db, 1, SECOND)));
    let result = guard.run(Mock::new(Reply::ok(1)).request(())).await;
    assert!(matches!(result, Err(CallError::Guard(error)) if error.downcast_ref() == Some(&MockError)));
    assert_counts(&db, &[(RateLimited, 1)]);
}

#[tokio::test(start_paused = true)]
async fn boxed_error_of_the_command_is_counted_by_the_layers_outside_it() {
    let (db, _) = standard(1);
    let refuse =
        tower::service_fn(|id: u32| ready(if id == 7 { Ok(1) } else { Err(db.error(ErrorKind::RateLimited)) }));
    let service = FallbackLayer::value(&db, 0).layer(refuse.map_err(tower::BoxError::from));
    assert_eq!((service.clone().oneshot(7).await.unwrap(), service.oneshot(8).await.unwrap()), (1, 0));
    assert_counts(&db, &[(Success, 1), (RateLimited, 1)]);
    assert_actions(&db, &[(Action::FallbackSuccess, 1)]);
}

#[tokio::test(start_paused = true)]
async fn error_that_a_route_answers_with_is_counted_as_its_kind() {
    use axum::{Router, body::Body, extract::Request, middleware::from_fn, routing::get};

    let api = tower_hystrix::Registry::new().http_server("api");
    let error = api.error(ErrorKind::SemaphoreFull);
    let layers = (
        StandardLayer::new(&api, 1, SECOND),
        from_fn(move |_: Request, _: axum::middleware::Next| ready(error.clone())),
    );
    let app = Router::new().route("/", get("open").layer(layers));
    assert_eq!(app.oneshot(Request::new(Body::empty())).await.unwrap().status(), 503);
    assert_counts(&api, &[(tower_hystrix::Outcome::SemaphoreFull, 1)]);
}
