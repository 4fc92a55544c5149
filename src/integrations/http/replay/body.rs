//! The request body types that can be copied. A copy has the same type as the original, since the service expects
//! that type.

use bytes::{Buf, Bytes};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{Empty, Full};

use super::recording::{Recording, ReplayBody};

pub trait Replayable: http_body::Body + Sized {
    type Kept;

    /// Returns the body to send now, and the value that copies are made from. With `read_ahead`, frames that are
    /// ready are recorded at once, so a copy need not wait for the first attempt to read them.
    fn keep(self, max_body: u64, read_ahead: bool) -> (Self, Self::Kept);

    /// Returns another copy of the body, or `None` if it cannot be replayed now.
    fn copy(kept: &Self::Kept) -> Option<Self>;
}

macro_rules! by_cloning {
    ($(impl$(<$data:ident>)? for $body:ty;)*) => {$(
        impl$(<$data: Buf + Clone>)? Replayable for $body {
            type Kept = Self;

            fn keep(self, _: u64, _: bool) -> (Self, Self) {
                (self.clone(), self)
            }

            fn copy(kept: &Self) -> Option<Self> {
                Some(kept.clone())
            }
        }
    )*};
}

by_cloning! {
    impl<D> for Full<D>;
    impl<D> for Empty<D>;
    impl for String;
}

/// A type-erased body, which can therefore wrap a `ReplayBody` of itself.
pub trait ErasedBody: http_body::Body<Data = Bytes> + Default + Unpin {
    fn erase(body: ReplayBody<Self>) -> Self;
}

impl<B: ErasedBody> Replayable for B {
    /// `None` for an empty body.
    type Kept = Option<Recording<B>>;

    fn keep(self, max_body: u64, read_ahead: bool) -> (Self, Self::Kept) {
        if self.is_end_stream() {
            return (self, None);
        }
        let (mut body, recording) = ReplayBody::record(self, max_body);
        if read_ahead {
            body.read_ahead();
        }
        (Self::erase(body), Some(recording))
    }

    fn copy(kept: &Self::Kept) -> Option<Self> {
        kept.as_ref().map_or_else(|| Some(Self::default()), |recording| recording.replay().map(Self::erase))
    }
}

impl ErasedBody for crate::integrations::http::Body {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}

impl<E: Send + Sync + 'static> ErasedBody for BoxBody<Bytes, E> {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}

impl<E: Send + 'static> ErasedBody for UnsyncBoxBody<Bytes, E> {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}

#[cfg(feature = "axum")]
impl ErasedBody for axum::body::Body {
    fn erase(body: ReplayBody<Self>) -> Self {
        // axum recognises a length-limit error only up to a fixed depth of wrapping, and `Body::new` adds a level.
        // Remove one first.
        Self::new(http_body_util::BodyExt::map_err(body, axum::Error::into_inner))
    }
}

#[cfg(feature = "tonic")]
impl ErasedBody for tonic::body::Body {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}
