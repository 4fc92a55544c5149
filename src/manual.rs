//! The manual: a guide to follow, and a page to look things up in for each job.
//!
//! Start with the [guide], which takes a plain axum service to production in about ten minutes. [Layers](layers) explains
//! the terms that the other pages use. This module holds only documentation.
//!
//! # Other files
//!
//! These files are not shown here. You will find them in the crate's repository.
//!
//! | Path | What it is |
//! |---|---|
//! | `examples/orders` | A service on sqlx, Redis and reqwest to copy |
//! | `docs/monitoring/alerts.yml` | Alert rules for Prometheus |
//! | `docs/monitoring/grafana.json` | A dashboard for Grafana |
//! | `LICENSE-MIT`, `LICENSE-APACHE` | The licences |

// Each page is a Markdown file whose links lead to other files. The first definition of a link wins, so those in
// `manual/` make the same links lead to these modules. `.ci/checks/links --write` writes them.

// The pages' examples run as doctests, and use every feature.
#![cfg_attr(all(doctest, not(all(feature = "full", feature = "redis", feature = "zookeeper"))), cfg(false))]

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/architecture.md")]
pub mod architecture {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/coming-from-hystrix.md")]
pub mod coming_from_hystrix {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/guarantees.md")]
pub mod guarantees {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/guard.md")]
pub mod guard {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/guide.md")]
pub mod guide {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/health.md")]
pub mod health {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/http-and-grpc.md")]
pub mod http_and_grpc {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/layers.md")]
pub mod layers {}

#[cfg_attr(not(doctest), doc = concat!("[dashboard.png]: ", include_str!("manual/dashboard.uri")))]
#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/metrics.md")]
pub mod metrics {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/overload.md")]
pub mod overload {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/performance.md")]
pub mod performance {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/quotas.md")]
pub mod quotas {}

#[cfg_attr(not(doctest), doc = concat!("[docs/dashboard.png]: ", include_str!("manual/dashboard.uri")))]
#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../README.md")]
pub mod readme {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/replicas.md")]
pub mod replicas {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/settings.md")]
pub mod settings {}

#[cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#[doc = include_str!("../docs/testing.md")]
pub mod testing {}

/// Whole programs that the pages refer to.
#[cfg(not(doctest))]
pub mod examples {
    /// Different layers on each route of an axum server.
    #[doc = concat!("```rust,ignore\n", include_str!("../examples/axum_routes.rs"), "```")]
    pub mod axum_routes {}

    /// Context that follows a call to a pool, a fallback and a spawned task.
    #[doc = concat!("```rust,ignore\n", include_str!("../examples/carry.rs"), "```")]
    pub mod carry {}

    /// Guarded hyper and reqwest clients.
    #[doc = concat!("```rust,ignore\n", include_str!("../examples/http_client.rs"), "```")]
    pub mod http_client {}

    /// The storefront's route, which calls three guarded dependencies.
    #[doc = concat!("```rust,ignore\n", include_str!("../examples/storefront/shop.rs"), "```")]
    pub mod shop {}

    /// A guarded tonic server and client, with unary and streaming calls.
    #[doc = concat!("```rust,ignore\n", include_str!("../examples/tonic_streams.rs"), "```")]
    pub mod tonic_streams {}
}
