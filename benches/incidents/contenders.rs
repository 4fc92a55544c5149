//! Each contender's layers in the order that its manual advises, with the same limit, timeout and fallback.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use seatbelt::breaker::Breaker;
use seatbelt::fallback::Fallback;
use seatbelt::timeout::Timeout;
use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::{Command, FallbackLayer, Registry, StandardLayer};
use tower_resilience::bulkhead::BulkheadLayer;
use tower_resilience::circuitbreaker::CircuitBreakerLayer;
use tower_resilience::timelimiter::TimeLimiterLayer;

use crate::net::{Http, fallback};

pub const LIMIT: usize = 64;
pub const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contender {
    NoGuard,
    Tower,
    Resilience,
    Seatbelt,
    Hystrix,
}

pub const ALL: [Contender; 5] =
    [Contender::NoGuard, Contender::Tower, Contender::Resilience, Contender::Seatbelt, Contender::Hystrix];

type Out = Result<Response, BoxError>;

impl Contender {
    /// Guards the client of a dependency.
    pub fn client(self, registry: &Registry, client: Http) -> Http {
        match self {
            Self::NoGuard => client,
            Self::Tower | Self::Resilience => with_fallback(self.limited(client)),
            Self::Seatbelt => {
                let layer = Fallback::layer("fallback", &context()).should_fallback(Out::is_err);
                Http::new(layer.fallback(|_, _| Ok(fallback())).layer(self.limited(client)))
            }
            Self::Hystrix => {
                let command = registry.http_client("dependency");
                boxed((fallback_of(&command), StandardLayer::new(&command, LIMIT, TIMEOUT)).layer(client))
            }
        }
    }

    /// Guards a server's route. What a guard turns away gets a 503.
    pub fn route(self, registry: &Registry, route: Http) -> Http {
        match self {
            Self::Hystrix => boxed(StandardLayer::new(&registry.http_server("route"), LIMIT, TIMEOUT).layer(route)),
            _ => self.limited(route),
        }
    }

    /// A peer's breaker, limit and timeout, as far as it has them.
    pub fn limited(self, inner: Http) -> Http {
        match self {
            Self::NoGuard | Self::Hystrix => inner,
            Self::Tower => {
                Http::new(ServiceBuilder::new().load_shed().concurrency_limit(LIMIT).timeout(TIMEOUT).service(inner))
            }
            Self::Resilience => {
                let breaker = CircuitBreakerLayer::builder().build().expect("valid");
                Http::new(breaker.layer(resilience_limits(inner)).map_err(|error| error.to_string().into()))
            }
            Self::Seatbelt => {
                let breaker = Breaker::layer("breaker", &context())
                    .recovery_with(
                        |out: &Out, _| if out.is_ok() { RecoveryInfo::never() } else { RecoveryInfo::retry() },
                    )
                    .rejected_input_error(|_, _| BoxError::from("open"));
                let timeout = Timeout::layer("timeout", &context()).timeout(TIMEOUT).timeout_error(|_| "late".into());
                Http::new(breaker.layer(timeout.layer(inner)))
            }
        }
    }
}

fn context() -> ResilienceContext<Request, Out> {
    ResilienceContext::new(tick::Clock::new_tokio())
}

pub fn resilience_limits(inner: Http) -> Http {
    let limit = BulkheadLayer::builder().max_concurrent_calls(LIMIT).reject_when_full().build().expect("valid");
    let timeout = TimeLimiterLayer::builder().timeout_duration(TIMEOUT).build();
    let timed = timeout.layer(inner).map_err(|error| error.to_string());
    Http::new(limit.layer(timed).map_err(|error| error.to_string().into()))
}

/// tower has no fallback layer, and tower-resilience's needs a request and a response that are `Clone`.
pub fn with_fallback(inner: Http) -> Http {
    Http::new(inner.map_result(|out: Out| Out::Ok(out.unwrap_or_else(|_| fallback()))))
}

type Respond = fn(tower_hystrix::Error) -> std::future::Ready<Result<Response, tower_hystrix::FallbackError>>;

pub fn fallback_of<P>(command: &Command<P>) -> FallbackLayer<tower_hystrix::fallback::FromCause<Respond>, P> {
    let respond: Respond = |_| std::future::ready(Ok(fallback()));
    FallbackLayer::new(command, respond)
}

pub fn boxed<S>(service: S) -> Http
where
    S: Service<Request, Response = Response<tower_hystrix::http::Body>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    Http::new(service.map_response(|response| response.map(Body::new)).map_err(Into::into))
}
