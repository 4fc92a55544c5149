//! All the layers together.

use std::convert::Infallible;

use axum::body::Body;
use http::{Request, Response};
use http_body_util::BodyExt;
use tower::{BoxError, ServiceExt, service_fn};
use tower_hystrix::http::{Body as Guarded, by_url};
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{Outcome, Registry};

use crate::support::http_server::{Feed, text};
use crate::support::orders::{orders, stack};

fn answer(request: &Request<Body>) -> Response<Guarded> {
    let (feed, body) = Feed::new();
    feed.send("real");
    let status = match request.uri().path() {
        "/missing" => 404,
        "/broken" => 500,
        "/cut" => {
            feed.fail();
            200
        }
        _ => 200,
    };
    Response::builder().status(status).body(Guarded::new(body)).unwrap()
}

macro_rules! any_order {
    ($name:ident, $protocol:ident, $error:ty, $adopt:expr) => {
        #[tokio::test]
        async fn $name() {
            let registry = Registry::new();
            let pool = registry.thread_pool("pool").threads(2).build().unwrap();
            for order in orders() {
                let command = registry.$protocol(&format!("{order:?}"));
                let inner = service_fn(|request| async move { Ok::<_, $error>(answer(&request)) });
                let service =
                    stack!(order, &command, &pool, by_url, |_| async { Ok("spare") }, $adopt(&command, inner));
                let get = |path| service.clone().oneshot(Request::get(path).body(Body::empty()).unwrap());

                for (path, body) in [("/", "real"), ("/", "real"), ("/missing", "real"), ("/broken", "spare")] {
                    assert_eq!(text(get(path).await.unwrap()).await, body, "{path} through {order:?}");
                }
                let mut cut = get("/cut").await.unwrap();
                assert_eq!(cut.frame().await.unwrap().unwrap().into_data().unwrap(), "real");
                assert!(cut.frame().await.unwrap().is_err());

                let expected =
                    [(Outcome::Success, 1), (Outcome::CacheHit, 1), (Outcome::BadRequest, 1), (Outcome::Failure, 2)];
                assert_counts(&command, &expected);
                assert_idle(&command);
            }
        }
    };
}

any_order!(server_counts_each_call_once_in_any_order, http_server, Infallible, |_, inner| inner);

// Erased layers need one error type, which a client has only from its first layer on.
any_order!(client_counts_each_call_once_in_any_order, http_client, BoxError, |command, inner| {
    tower::Layer::layer(&tower_hystrix::SpanLayer::new(command), inner)
});
