//! The dashboard's routes, the Hystrix stream and their subscribers. `checks/tests/browser` tests the page itself.

mod hystrix;
mod page;
mod scale;
mod subscribers;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use http::Request;
use http_body_util::BodyExt;
use serde_json::Value;
use tower::ServiceExt;
use tower_hystrix::dashboard::Dashboard;

use crate::support::http_server::text;

const STREAM: &str = "/hystrix.stream";
const FEED: &str = "/hystrix?events";

fn app(dashboard: &Dashboard) -> Router {
    Router::new().nest_service("/hystrix", dashboard.router()).route(STREAM, dashboard.stream())
}

async fn get(app: &Router, uri: &str) -> Response {
    app.clone().oneshot(Request::get(uri).body(Body::empty()).unwrap()).await.unwrap()
}

/// The events of a stream's next update.
async fn update(stream: &mut Response) -> String {
    let frame = stream.body_mut().frame().await.expect("the stream has ended").unwrap();
    String::from_utf8(frame.into_data().unwrap().into()).unwrap()
}

async fn records(stream: &mut Response) -> Vec<Value> {
    let events = update(stream).await;
    let record = |event: &str| serde_json::from_str(event.strip_prefix("data: ").expect(event)).unwrap();
    events.split_terminator("\n\n").map(record).collect()
}
