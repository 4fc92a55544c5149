//! Which methods are unary and which stream. They look alike on the wire, so the user declares them.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use prost::Message;
use prost_types::FileDescriptorSet;

use super::Grpc;
use crate::command::Command;
use crate::integrations::http::HasDialect;
use crate::protocol::{Extent, Rules};
use crate::settings::SettingsError;

/// The keys have the form `package.Service/Method`.
type MethodMap = HashMap<String, Extent>;

#[derive(Default)]
struct Methods(ArcSwap<MethodMap>);

pub(super) fn extent(rules: &Rules, path: &str) -> Extent {
    // A client with an origin puts that origin's path in front.
    let name = || path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..]);
    rules.errors.ask(|methods: &Arc<Methods>| methods.0.load().get(name()).copied()).unwrap_or(Extent::Undeclared)
}

fn parse_path(path: &str) -> Result<&str, SettingsError> {
    let name = path.strip_prefix('/').unwrap_or(path);
    let is_name = |part: &str| !part.is_empty() && !part.contains(|c: char| c == '/' || c == '*' || c.is_whitespace());
    if name.split_once('/').is_some_and(|(service, method)| is_name(service) && is_name(method)) {
        return Ok(name);
    }
    Err(SettingsError::new(format_args!("a gRPC method is named as in \"/package.Service/Method\", but got {path:?}")))
}

fn parse_descriptors(file_descriptor_set: &[u8]) -> Result<MethodMap, SettingsError> {
    let set = FileDescriptorSet::decode(file_descriptor_set).map_err(|error| {
        SettingsError::new(format_args!("`descriptors` expects an encoded `FileDescriptorSet`: {error}"))
    })?;
    let mut methods = MethodMap::new();
    for file in &set.file {
        let dot = if file.package().is_empty() { "" } else { "." };
        for service in &file.service {
            methods.extend(service.method.iter().map(|method| {
                let streams = method.client_streaming() || method.server_streaming();
                let name = format!("{}{dot}{}/{}", file.package(), service.name(), method.name());
                (name, if streams { Extent::Stream } else { Extent::Whole })
            }));
        }
    }
    if methods.is_empty() {
        return Err(SettingsError::new("the `FileDescriptorSet` given to `descriptors` has no method"));
    }
    Ok(methods)
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "they act on the shared state")]
impl<P: HasDialect<Dialect = Grpc>> Command<P> {
    /// Declares methods that take one message and return one message, such as `"/shop.Catalog/GetItem"`.
    ///
    /// On a client, a timeout covers the whole of such a call and is sent as `grpc-timeout`. Fallbacks and retries see
    /// its final status, also when that comes in the trailers. A server needs no such declaration.
    ///
    /// # Panics
    ///
    /// If a path does not have the form `/package.Service/Method`, or the method was already declared as the other
    /// kind.
    #[track_caller]
    pub fn unary(self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.declare_paths(paths, Extent::Whole)
    }

    /// Declares methods that stream in either direction.
    ///
    /// A server may delay the head of such a call until its first message, so no timeout covers the call or is sent
    /// with it. The call counts against a semaphore's [`max_streams`](crate::SemaphoreLayer::max_streams), not its
    /// limit.
    ///
    /// # Panics
    ///
    /// If a path does not have the form `/package.Service/Method`, or the method was already declared as the other
    /// kind.
    #[track_caller]
    pub fn streaming(self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.declare_paths(paths, Extent::Stream)
    }

    /// Declares all methods of an encoded `FileDescriptorSet`, which is the format that tonic-reflection takes.
    ///
    /// A method that is also given to [`unary`](Self::unary) or [`streaming`](Self::streaming) keeps that declaration.
    ///
    /// # Panics
    ///
    /// If the bytes are not a `FileDescriptorSet`, or the set has no method.
    #[track_caller]
    pub fn descriptors(self, file_descriptor_set: &[u8]) -> Self {
        match parse_descriptors(file_descriptor_set) {
            Ok(described) => self.update_methods(|known| described.clone().into_iter().chain(known).collect()),
            Err(error) => self.refuse(error),
        }
        self
    }

    #[track_caller]
    fn declare_paths(self, paths: impl IntoIterator<Item: AsRef<str>>, extent: Extent) -> Self {
        let kind = if extent == Extent::Stream { "streaming" } else { "unary" };
        let mut declared = MethodMap::new();
        for path in paths {
            match parse_path(path.as_ref()) {
                Ok(name) if self.claim_value(format_args!("the method {name:?}"), kind) => {
                    declared.insert(name.to_owned(), extent);
                }
                Ok(_) => {}
                Err(error) => self.refuse(error),
            }
        }
        self.update_methods(|known| known.into_iter().chain(declared.clone()).collect());
        self
    }

    fn update_methods(&self, update: impl Fn(MethodMap) -> MethodMap) {
        let methods = self.state.extension::<Methods>();
        methods.0.rcu(|known| update(MethodMap::clone(known)));
        self.state.rules.errors.set::<Methods>(methods);
    }
}
