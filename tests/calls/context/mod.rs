//! What belongs to one incoming request: its values, its log, and how they travel.

mod carried;
mod log;
mod values;

use std::time::Duration;

use tower_hystrix::RequestContext;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Tenant(u32);

fn request_of(tenant: u32) -> RequestContext {
    let context = RequestContext::new();
    context.insert(Tenant(tenant));
    context
}

fn tenant() -> Option<Tenant> {
    RequestContext::current()?.get()
}
