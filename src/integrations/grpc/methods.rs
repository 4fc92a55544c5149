//! Which methods are unary and which stream. They look alike on the wire, so the user declares them.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use prost::Message;
use prost_types::FileDescriptorSet;

use super::Grpc;
use crate::command::Command;
use crate::integrations::http::Speaks;
use crate::protocol::{Extent, Rules};

/// By `package.Service/Method`.
#[derive(Default)]
struct Methods(ArcSwap<HashMap<String, Extent>>);

pub(super) fn extent(rules: &Rules, path: &str) -> Extent {
    // A client with an origin puts that origin's path in front.
    let name = path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..]);
    rules.errors.ask(|methods: &Arc<Methods>| methods.0.load().get(name).copied()).unwrap_or(Extent::Undeclared)
}

#[track_caller]
fn name(path: &str) -> String {
    let name = path.strip_prefix('/').unwrap_or(path);
    let is_name = |part: &str| !part.is_empty() && !part.contains(|c: char| c == '/' || c == '*' || c.is_whitespace());
    assert!(
        name.split_once('/').is_some_and(|(service, method)| is_name(service) && is_name(method)),
        "a gRPC method is named as in \"/package.Service/Method\", but got {path:?}",
    );
    name.to_owned()
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "they act on the shared state")]
impl<P: Speaks<Dialect = Grpc>> Command<P> {
    /// Declares methods that take one message and give one, such as `"/shop.Catalog/GetItem"`.
    ///
    /// On a client, a timeout covers the whole of such a call and is sent as `grpc-timeout`. Fallbacks and retries see
    /// its final status, also when that comes in the trailers. A server needs no such declaration.
    ///
    /// # Panics
    ///
    /// If a path is not that of a method.
    #[track_caller]
    pub fn unary(self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.declare_paths(paths, Extent::Whole)
    }

    /// Declares methods that stream in either direction.
    ///
    /// A server may hold the head of such a call until its first message. So no timeout covers it or is sent with it,
    /// and it counts against a semaphore's [`max_streams`](crate::SemaphoreLayer::max_streams) in place of its limit.
    ///
    /// # Panics
    ///
    /// If a path is not that of a method.
    #[track_caller]
    pub fn streaming(self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.declare_paths(paths, Extent::Stream)
    }

    /// Declares every method in an encoded `FileDescriptorSet`, as tonic-reflection takes, as [`unary`](Self::unary)
    /// or [`streaming`](Self::streaming).
    ///
    /// # Panics
    ///
    /// If the bytes are not such a set, or it has no method.
    #[track_caller]
    pub fn descriptors(self, file_descriptor_set: &[u8]) -> Self {
        let files = match FileDescriptorSet::decode(file_descriptor_set) {
            Ok(set) => set.file,
            Err(error) => panic!("`descriptors` expects an encoded `FileDescriptorSet`: {error}"),
        };
        let mut methods = Vec::new();
        for file in &files {
            let dot = if file.package().is_empty() { "" } else { "." };
            for service in &file.service {
                methods.extend(service.method.iter().map(|method| {
                    let streams = method.client_streaming() || method.server_streaming();
                    let name = format!("{}{dot}{}/{}", file.package(), service.name(), method.name());
                    (name, if streams { Extent::Stream } else { Extent::Whole })
                }));
            }
        }
        assert!(!methods.is_empty(), "the `FileDescriptorSet` given to `descriptors` has no method");
        self.declare(&methods)
    }

    #[track_caller]
    fn declare_paths(self, paths: impl IntoIterator<Item: AsRef<str>>, extent: Extent) -> Self {
        let mut methods = Vec::new();
        for path in paths {
            methods.push((name(path.as_ref()), extent));
        }
        self.declare(&methods)
    }

    /// A later declaration of a method replaces an earlier one.
    fn declare(self, declared: &[(String, Extent)]) -> Self {
        let methods = self.state.extension::<Methods>();
        methods.0.rcu(|known| HashMap::clone(known).into_iter().chain(declared.to_vec()).collect::<HashMap<_, _>>());
        self.state.rules.errors.set::<Methods>(methods);
        self
    }
}
