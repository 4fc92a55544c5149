//! Commands for gRPC servers and clients. Their layers mount directly on tonic's services and channels.
//!
//! ```
//! use std::time::Duration;
//! use tonic::transport::{Channel, Server};
//! use tonic_health::pb::health_client::HealthClient;
//! use tower::Layer;
//! use tower_hystrix::{Registry, StandardLayer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! # let (_, service) = tonic_health::server::health_reporter();
//! let registry = Registry::new();
//! let guard = StandardLayer::new(&registry.grpc_server("health"), 64, Duration::from_secs(1));
//! let server = Server::builder().add_service(guard.layer(service));
//!
//! let upstream = registry.grpc_client("upstream").descriptors(tonic_health::pb::FILE_DESCRIPTOR_SET);
//! let guard = StandardLayer::new(&upstream, 64, Duration::from_secs(1));
//! let client = HealthClient::new(guard.layer(Channel::from_static("http://127.0.0.1:50051").connect_lazy()));
//! # }
//! ```
//!
//! **Defaults.** A call is judged by its status, whether that is in the head or the trailers. `UNKNOWN`, `INTERNAL`,
//! `UNAVAILABLE`, `DATA_LOSS` and a stream with no status are failures, and on a client so is
//! `RESOURCE_EXHAUSTED`. `DEADLINE_EXCEEDED` is a timeout. The other codes are bad requests, as is a
//! request that tonic cannot decode or that is over a server's size limit.
//!
//! **Rejections.** The status is `DEADLINE_EXCEEDED` for a timeout, `RESOURCE_EXHAUSTED` for a full limit, and
//! `UNAVAILABLE` for an open circuit. This is the same on a server and on a wrapped channel.
//!
//! **Methods.** Streaming and unary calls look alike on the wire, so declare a client's methods with
//! [`descriptors`](Command::descriptors), [`unary`](Command::unary) or [`streaming`](Command::streaming). For a method
//! that is not declared, the timeout covers only the time until the response's head.
//!
//! **Deadlines.** A server honours `grpc-timeout`, and a caller's short deadline does not harm the server's health. A
//! client passes on a remote caller's deadline with every call, and also sends its own timeout with a unary call.

mod call_error;
mod dialect;
pub(super) mod keys;
mod methods;
mod reply;
mod status;
mod timeout;
mod unary;
mod web;

use std::sync::Arc;

use http::HeaderMap;
use tonic::Code;
use tonic::server::NamedService;

pub use self::dialect::Grpc;
pub(crate) use self::reply::PUSHBACK;
pub use self::reply::message;
pub(crate) use self::status::Trailers;
use crate::call::Guarded;
use crate::command::Command;
use crate::command::registry::Registry;
use crate::context::RequestContextService;
use crate::integrations::http::{Client, HasDialect, Server};
use crate::outcome::Verdict;
use crate::settings::Setting;

/// The protocol of [`Registry::grpc_server`].
pub type GrpcServer = Server<Grpc>;

/// The protocol of [`Registry::grpc_client`].
pub type GrpcClient = Client<Grpc>;

impl Registry {
    /// The command of this name, for services that answer gRPC calls. See the [module](crate::grpc).
    #[must_use]
    pub fn grpc_server(&self, name: &str) -> Command<GrpcServer> {
        self.command_for(name)
    }

    /// The command of this name, for a channel that makes gRPC calls. See the [module](crate::grpc).
    #[must_use]
    pub fn grpc_client(&self, name: &str) -> Command<GrpcClient> {
        self.command_for(name)
    }
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate)]
impl<P: HasDialect<Dialect = Grpc>> Command<P> {
    /// Classifies gRPC statuses by their code and by the headers or trailers that carried it. See
    /// [Classifiers](Self#classifiers).
    #[track_caller]
    pub fn classify_statuses<V: Into<Option<Verdict>>>(
        self,
        classify: impl Fn(Code, &HeaderMap) -> V + Send + Sync + 'static,
    ) -> Self {
        if self.claim_closure::<Grpc, _>("classify_statuses", &classify) {
            let classify: status::Classifier = Arc::new(move |code, metadata| classify(code, metadata).into());
            self.state.rules.answers.set::<Grpc>(classify);
        }
        self
    }
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate)]
impl Command<GrpcClient> {
    /// Sets whether calls to undeclared methods send the timeout as `grpc-timeout`. By default they do not, because
    /// most servers would end a stream when that time has passed.
    ///
    /// A [`unary`](Self::unary) method always sends the timeout, and a [`streaming`](Self::streaming) one never does.
    #[track_caller]
    pub fn send_deadline(self, send: bool) -> Self {
        self.set(Setting::DeadlineSend, send)
    }
}

impl<L, S: NamedService> NamedService for Guarded<L, S> {
    const NAME: &'static str = S::NAME;
}

impl<S: NamedService> NamedService for RequestContextService<S> {
    const NAME: &'static str = S::NAME;
}
