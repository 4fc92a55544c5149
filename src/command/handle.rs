use std::ops::Deref;
use std::sync::Arc;

use super::State;

/// Shared ownership of a command's state.
#[derive(Clone, Debug)]
pub struct Handle(Arc<State>);

impl Handle {
    pub(crate) fn new(state: State) -> Self {
        Self(Arc::new(state))
    }
}

impl Deref for Handle {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.0
    }
}
