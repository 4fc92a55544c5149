//! A stack for each gRPC method.

use std::borrow::Cow;

use tonic::server::NamedService;

use super::Grpc;
use crate::command::Command;
use crate::command::registry::Registry;
use crate::integrations::http::HasDialect;
use crate::layers::keyed::key::KeyOf;
use crate::layers::keyed::{Keyed, KeyedLayer};
use crate::protocol::Role;

/// The key of [`KeyedLayer::per_method`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ByMethod;

impl<B> KeyOf<http::Request<B>> for ByMethod {
    fn key<'a>(&self, request: &'a http::Request<B>) -> Option<Cow<'a, str>> {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
        };
        let key = request.uri().path().strip_prefix('/')?;
        let (service, method) = key.split_once('/')?;
        (is_name(service) && is_name(method)).then_some(key.into())
    }
}

impl<L, P: Role + HasDialect<Dialect = Grpc>> KeyedLayer<ByMethod, L, P> {
    /// A stack for each gRPC method, with keys such as `shop.Catalog/GetItem`.
    ///
    /// `stack` takes a `Command<GrpcServer>` on a server, and a `Command<GrpcClient>` on a channel.
    #[must_use]
    pub fn per_method(
        registry: &Registry,
        name: &str,
        stack: impl Fn(Command<P>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::with(registry, name, ByMethod, stack)
    }
}

impl<S: NamedService, K, L, P> NamedService for Keyed<S, K, L, P> {
    const NAME: &'static str = S::NAME;
}
