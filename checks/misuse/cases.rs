//! Wrong uses, none of which compiles. `.ci/checks/misuse` checks that each error says what the comment above it does.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use axum::{Router, routing::get};
use tower::util::{BoxCloneSyncService, BoxService};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::*;

const SECOND: Duration = Duration::from_secs(1);

fn send<S: Service<Request>, Request>(_: S, _: Request) {}

async fn find(id: u32) -> Result<String, Infallible> {
    Ok(id.to_string())
}

// says: http_server
fn plain_command_on_a_route(users: Command) {
    let _: Router = Router::new().route("/", get(|| async { "" }).layer(TimeoutLayer::new(&users, SECOND)));
}

// says: http_server
fn plain_command_on_a_router(users: Command) {
    let _: Router = Router::new().layer(StandardLayer::new(&users, 8, SECOND));
}

// says: registry.command(..)
fn http_command_on_a_plain_service(api: Command<http::HttpClient>) {
    let _ = BoxCloneSyncService::<u32, _, _>::new(StandardLayer::new(&api, 8, SECOND).layer(service_fn(find)));
}

// says: Shared::new
fn service_that_is_not_clone(users: Command, inner: BoxService<u32, String, Infallible>) {
    TimeoutLayer::new(&users, SECOND).layer(inner).oneshot(7u32);
}

// says: Shared::new
fn stack_that_is_not_clone(users: Command, inner: BoxService<u32, String, Infallible>) {
    ServiceBuilder::new().layer(StandardLayer::new(&users, 8, SECOND)).service(inner).oneshot(7u32);
}

// says: `Arc`
fn cached_response_that_is_not_clone(users: Command) {
    struct User;
    let inner = service_fn(|_: u32| async { Ok::<_, Infallible>(User) });
    send(CacheLayer::new(&users, SECOND, |id: &u32| Some(*id)).layer(inner), 7u32);
}

// says: the service's own response
fn fallback_of_the_wrong_type(users: Command) {
    send(FallbackLayer::value(&users, "guest").layer(service_fn(find)), 7u32);
}

// says: IntoResponse
fn http_fallback_of_the_wrong_type(api: Command<http::HttpServer>) {
    let _: Router = Router::new().layer(FallbackLayer::value(&api, 7u8));
}

// says: cannot be sent between threads
fn pooled_response_that_is_not_send(users: Command) {
    let inner = service_fn(|id: u32| async move { Ok::<_, Infallible>(Rc::new(id)) });
    send(ThreadPoolLayer::from_settings(&users).layer(inner), 7u32);
}

// says: type mismatch in closure arguments
fn key_of_another_request(users: Command) {
    send(RequestCacheLayer::new(&users, |id: &u64| Some(*id)).layer(service_fn(find)), 7u32);
}

// says: borrow
fn key_that_takes_the_request(users: Command) {
    RequestCacheLayer::new(&users, |id: u32| Some(id));
}

// says: copy_with
fn retried_request_that_is_not_clone(users: Command) {
    struct Query;
    send(RetryLayer::new(&users).layer(service_fn(|_: Query| find(7))), Query);
}

// says: `(): std::error::Error`
fn error_that_is_no_error(users: Command) {
    TimeoutLayer::new(&users, SECOND).layer(service_fn(|_: u32| async { Err::<(), _>(()) })).oneshot(7u32);
}

// says: guard.run_with(|| future)
fn retry_of_a_plain_future(users: Command) {
    Guard::new((RetryLayer::new(&users), StandardLayer::new(&users, 8, SECOND))).run(find(7));
}

// says: guard.run_with(|| future)
fn hedge_inside_other_layers_of_a_plain_future(users: Command) {
    Guard::new((StandardLayer::new(&users, 8, SECOND), HedgeLayer::new(&users))).run(find(7));
}

// says: type mismatch in closure arguments
fn cache_in_a_guard(users: Command) {
    Guard::new(CacheLayer::new(&users, SECOND, |id: &u32| Some(*id))).run_with(|| find(7));
}

// says: expected `Result<u8, Infallible>`, found `Result<String, Infallible>`
fn guard_with_a_fallback_of_another_type(users: Command) {
    Guard::new(FallbackLayer::value(&users, 0u8)).run(find(7));
}

// says: registry.command(..)
fn guard_of_an_http_command(api: Command<http::HttpClient>) {
    Guard::new(StandardLayer::new(&api, 8, SECOND)).run(find(7));
}

// says: `map_err` inside the future
fn guarded_error_that_is_no_error(guard: Guard) {
    guard.run(async { Err::<(), _>(404) });
}

// says: put your own layer further in
fn fallback_for_one_call_with_a_foreign_layer_outermost(users: Command) {
    let layers = (tower::util::MapErrLayer::new(|error: Error| error), TimeoutLayer::new(&users, SECOND));
    Guard::new(layers).run(find(7)).fallback(async |_| Ok(String::new()));
}

// rustc shows no advice for a method that it cannot find, so the bound that it names has to speak for itself.

// says: FallbackFitsResponse<&str, String>
fn method_with_a_fallback_of_the_wrong_type(users: Command) {
    FallbackLayer::value(&users, "guest").layer(service_fn(find)).oneshot(7u32);
}

// says: #[derive(Clone)]
fn method_with_a_cached_response_that_is_not_clone(users: Command) {
    struct User;
    let inner = service_fn(|_: u32| async { Ok::<_, Infallible>(User) });
    CacheLayer::new(&users, SECOND, |id: &u32| Some(*id)).layer(inner).oneshot(7u32);
}

// says: Server<Http>: Protocol<
fn method_with_an_http_command_on_a_plain_service(api: Command<http::HttpServer>) {
    TimeoutLayer::new(&api, SECOND).layer(service_fn(find)).oneshot(7u32);
}
