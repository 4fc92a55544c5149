//! Which requests may be sent again, and how a copy of one is made.

use std::fmt;
use std::time::Duration;

use tower::BoxError;

use crate::protocol::Plain;
use crate::settings::{Arg, Setting};

/// Says whether a retry or a hedge may send an HTTP or gRPC request again, whatever its method. Add it to the request's
/// extensions.
///
/// Every gRPC call is a `POST`, so a gRPC call is sent again only with this extension or the layer's `idempotent`
/// option.
///
/// ```
/// use tower_hystrix::retry::Idempotent;
///
/// let search = http::Request::post("/search").extension(Idempotent(true)).body("tower");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Idempotent(pub bool);

/// The type parameter of a retry or a hedge that copies requests in the default way. A plain request is cloned, and an
/// HTTP or gRPC request is copied if it is safe to repeat.
#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "only integrations read the fields")]
pub struct ByProtocol {
    pub(crate) idempotent: bool,
    /// Whether a copy is sent while the first attempt still runs.
    pub(crate) is_concurrent: bool,
}

/// How one retry or hedge layer copies requests.
#[derive(Clone, Debug)]
pub(crate) struct Copier<C> {
    pub(crate) keep: C,
    pub(crate) max_body: Arg,
    pub(crate) max_body_setting: Setting,
}

impl Copier<ByProtocol> {
    pub(super) fn new(max_body_setting: Setting, is_concurrent: bool) -> Self {
        Self { keep: ByProtocol { idempotent: false, is_concurrent }, max_body: Arg::NONE, max_body_setting }
    }

    pub(super) fn with<F>(self, copy: F) -> Copier<CopyWith<F>> {
        Copier { keep: CopyWith(copy), max_body: self.max_body, max_body_setting: self.max_body_setting }
    }
}

/// The type parameter of a retry or a hedge that copies requests with a closure.
#[derive(Clone)]
pub struct CopyWith<F>(pub(crate) F);

impl<F> fmt::Debug for CopyWith<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CopyWith").finish_non_exhaustive()
    }
}

#[diagnostic::on_unimplemented(
    message = "a retry or a hedge on a `{P}` command cannot copy `{Request}`",
    note = "a plain request must be `Clone`, and an HTTP body must be axum's, tonic's, `Full`, `Empty`, `String`, \
            a `BoxBody` or `tower_hystrix::http::Body`",
    note = "for any other request, such as reqwest's, give the layer a `copy_with` closure"
)]
pub trait Keep<P, Request> {
    type Original: Original<Request>;

    /// Returns an equivalent request and, if the request may be sent again, the original to make copies from.
    fn keep(&self, request: Request, max_body: u64) -> (Request, Option<Self::Original>);
}

pub trait Original<Request> {
    /// `None` if the request turned out not to be replayable.
    fn copy(&self) -> Option<Request>;
}

/// Reads from a protocol's messages whether and when to try again.
pub trait Pacing<Request, Response> {
    /// The nanoseconds that the request allows for all attempts together.
    fn caller_timeout(_request: &Request) -> Option<u64> {
        None
    }

    /// What went wrong with a failed response, for the user's filter to look at.
    fn failure(_response: &Response) -> Option<BoxError> {
        None
    }

    /// How long a failed response asks its caller to wait.
    fn pushback(_response: &Response) -> Option<Duration> {
        None
    }
}

impl<Request, Response: 'static> Pacing<Request, Response> for Plain {
    #[cfg(feature = "http")]
    fn failure(response: &Response) -> Option<BoxError> {
        crate::integrations::http::plain::failure(response)
    }

    #[cfg(feature = "http")]
    fn pushback(response: &Response) -> Option<Duration> {
        crate::integrations::http::plain::pushback(response)
    }
}

#[derive(Debug)]
pub struct Cloned<Request>(Request);

#[diagnostic::do_not_recommend]
impl<Request: Clone> Keep<Plain, Request> for ByProtocol {
    type Original = Cloned<Request>;

    fn keep(&self, request: Request, _: u64) -> (Request, Option<Cloned<Request>>) {
        let original = Cloned(request.clone());
        (request, Some(original))
    }
}

impl<Request: Clone> Original<Request> for Cloned<Request> {
    fn copy(&self) -> Option<Request> {
        Some(self.0.clone())
    }
}

impl<F: Fn(&Request) -> Option<Request> + Clone, P, Request> Keep<P, Request> for CopyWith<F> {
    type Original = (Self, Request);

    fn keep(&self, request: Request, _: u64) -> (Request, Option<Self::Original>) {
        let original = (self.0)(&request).map(|original| (self.clone(), original));
        (request, original)
    }
}

impl<F: Fn(&Request) -> Option<Request>, Request> Original<Request> for (CopyWith<F>, Request) {
    fn copy(&self) -> Option<Request> {
        (self.0.0)(&self.1)
    }
}
