//! Compiles every Rust snippet of the README and the manual as a test.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/layers.md")]
mod layers {}

#[doc = include_str!("../../docs/guard.md")]
mod guard {}

#[doc = include_str!("../../docs/health.md")]
mod health {}

#[doc = include_str!("../../docs/http-and-grpc.md")]
mod http_and_grpc {}

#[doc = include_str!("../../docs/settings.md")]
mod settings {}

#[doc = include_str!("../../docs/metrics.md")]
mod metrics {}

#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[doc = include_str!("../../docs/guarantees.md")]
mod guarantees {}

#[doc = include_str!("../../docs/overload.md")]
mod overload {}

#[doc = include_str!("../../docs/replicas.md")]
mod replicas {}

#[doc = include_str!("../../docs/quotas.md")]
mod quotas {}

#[doc = include_str!("../../docs/coming-from-hystrix.md")]
mod coming_from_hystrix {}

#[doc = include_str!("../../docs/performance.md")]
mod performance {}

#[doc = include_str!("../../docs/architecture.md")]
mod architecture {}
