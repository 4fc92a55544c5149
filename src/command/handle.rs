use super::State;
use crate::runtime::recycled::{Recycle, Recycled, Spares};
use crate::runtime::sync::thread_local;

/// Shared ownership of a command's state.
pub(crate) type Handle = Recycled<State>;

thread_local! {
    static SPARES: Spares<State> = const { Spares::new() };
}

impl Recycle for State {
    #[inline]
    fn with_spares<R>(access: impl FnOnce(&Spares<Self>) -> R) -> Option<R> {
        SPARES.try_with(access).ok()
    }
}
