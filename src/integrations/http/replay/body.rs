//! The types of request body that can be made again, so that the service gets the type it expects.

use bytes::{Buf, Bytes};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{Empty, Full};

use super::tape::{Player, Shelf};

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
    fn erase(player: Player<Self>) -> Self;
}

impl<B: Erased> Replayable for B {
    /// `None` for a body with nothing in it.
    type Kept = Option<Shelf<B>>;

    fn keep(self, max_body: u64, read_ahead: bool) -> (Self, Self::Kept) {
        if self.is_end_stream() {
            return (self, None);
        }
        let (mut player, tape) = Player::record(self, max_body);
        if read_ahead {
            player.read_ahead();
        }
        (Self::erase(player), Some(tape))
    }

    fn copy(kept: &Self::Kept) -> Option<Self> {
        kept.as_ref().map_or_else(|| Some(Self::default()), |tape| tape.play().map(Self::erase))
    }
}

impl Erased for crate::integrations::http::Body {
    fn erase(player: Player<Self>) -> Self {
        Self::new(player)
    }
}

impl<E: Send + Sync + 'static> Erased for BoxBody<Bytes, E> {
    fn erase(player: Player<Self>) -> Self {
        Self::new(player)
    }
}

impl<E: Send + 'static> Erased for UnsyncBoxBody<Bytes, E> {
    fn erase(player: Player<Self>) -> Self {
        Self::new(player)
    }
}

#[cfg(feature = "axum")]
impl Erased for axum::body::Body {
    fn erase(player: Player<Self>) -> Self {
        // axum looks for a passed length limit only so many wrappers deep, and is about to add one.
        Self::new(http_body_util::BodyExt::map_err(player, axum::Error::into_inner))
    }
}

#[cfg(feature = "tonic")]
impl Erased for tonic::body::Body {
    fn erase(player: Player<Self>) -> Self {
        Self::new(player)
    }
}
