//! Lets layers of one command that are stacked with nothing in between act as one.
//!
//! The inner one's future is then private to the outer one, so it is only ever polled with the call's frame
//! on top, and needs no record of its own. A run of such layers is a chain, and its outermost is the head.

use std::any::type_name;
use std::cell::Cell;

use super::Guarded;
use super::frame::{self, NOT_OFFERED};
use crate::runtime::sync::thread_local;

thread_local! {
    /// The key of the command that may join, on the way in. Whether it did, on the way out.
    static HANDSHAKE: Cell<usize> = const { Cell::new(0) };
}

/// By name, since a layer knows no more of `S` than that it is a service. It folds to a constant.
#[inline]
fn is_guarded<S>() -> bool {
    const ARGUMENTS: usize = "(), ()>".len();
    let known = type_name::<Guarded<(), ()>>();
    type_name::<S>().as_bytes().starts_with(&known.as_bytes()[..known.len() - ARGUMENTS])
}

/// Comes right before a `call` of the service `S`.
#[inline]
pub(super) fn invite<S>() {
    if is_guarded::<S>() {
        let key = frame::top(|frame| if frame.started.get() == NOT_OFFERED { 0 } else { frame.key.get() });
        HANDSHAKE.with(|handshake| handshake.set(key));
    }
}

/// Comes right after that `call`.
#[inline]
pub(super) fn has_joined<S>() -> bool {
    is_guarded::<S>() && HANDSHAKE.with(Cell::get) == 1
}

/// Whether the layer outside has just invited this command. Every layer's `call` asks first of all.
#[inline]
pub(super) fn is_invited(key: usize) -> bool {
    HANDSHAKE.with(Cell::take) == key
}

/// Every layer's `call` says last of all whether it joined.
#[inline]
pub(super) fn reply(joined: bool) {
    HANDSHAKE.with(|handshake| handshake.set(joined.into()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_layer_itself_is_invited() {
        assert!(is_guarded::<Guarded<u8, Vec<u8>>>());
        assert!(!is_guarded::<Box<Guarded<u8, u8>>>() && !is_guarded::<&mut Guarded<u8, u8>>() && !is_guarded::<u8>());
    }
}
