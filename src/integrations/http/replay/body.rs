//! The types of request body that can be made again, so that the service gets the type it expects.

use bytes::{Buf, Bytes};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{Empty, Full};

use super::recording::{Recording, ReplayBody};

pub trait Replayable: http_body::Body + Sized {
    type Kept;

    /// `read_ahead` takes what is ready now, so that a copy need not wait for the first attempt to read it.
    fn keep(self, max_body: u64, read_ahead: bool) -> (Self, Self::Kept);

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

/// A body that can wrap any other.
pub trait Erased: http_body::Body<Data = Bytes> + Default + Unpin {
    fn erase(body: ReplayBody<Self>) -> Self;
}

impl<B: Erased> Replayable for B {
    /// `None` for a body with nothing in it.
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

impl Erased for crate::integrations::http::Body {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}

impl<E: Send + Sync + 'static> Erased for BoxBody<Bytes, E> {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}

impl<E: Send + 'static> Erased for UnsyncBoxBody<Bytes, E> {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}

#[cfg(feature = "axum")]
impl Erased for axum::body::Body {
    fn erase(body: ReplayBody<Self>) -> Self {
        // axum looks for a passed length limit only so many wrappers deep, and is about to add one.
        Self::new(http_body_util::BodyExt::map_err(body, axum::Error::into_inner))
    }
}

#[cfg(feature = "tonic")]
impl Erased for tonic::body::Body {
    fn erase(body: ReplayBody<Self>) -> Self {
        Self::new(body)
    }
}
