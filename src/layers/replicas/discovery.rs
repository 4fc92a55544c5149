//! Polls discovery and applies its changes. Calls drive this, so it needs no task.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;
use tower::discover::Change;

use super::replica::Replica;
use super::set::Set;
use crate::runtime::sync::Mutex;
use crate::settings::SettingsError;

/// One update applies at most this many changes, so that a stream that never pauses cannot hold a call for ever.
const MAX_CHANGES: usize = 10_000;

/// An endpoint's replica and stack, or the reason why its stack could not be built.
pub(super) type Endpoint<S> = Result<(Arc<Replica>, S), SettingsError>;

pub(super) type Changes<S> = BoxStream<'static, Change<String, Endpoint<S>>>;

/// Applies the changes that are ready, unless another call is already doing so.
///
/// Polling the stream runs the user's code, so the stream is taken out of the set and polled with no lock held.
pub(super) fn update<S>(set: &Mutex<Set<S>>) {
    let Some(changes) = set.lock().changes.take() else { return };
    let mut guard = ChangesGuard { set, changes: Some(changes) };
    for _ in 0..MAX_CHANGES {
        let Some(changes) = &mut guard.changes else { return };
        match unconstrained(changes.next()).now_or_never() {
            Some(Some(change)) => {
                let removed = set.lock().apply(change);
                drop(removed);
            }
            Some(None) => guard.changes = None,
            None => return,
        }
    }
}

/// Puts the stream back, also when the user's code panics.
struct ChangesGuard<'a, S> {
    set: &'a Mutex<Set<S>>,
    changes: Option<Changes<S>>,
}

impl<S> Drop for ChangesGuard<'_, S> {
    fn drop(&mut self) {
        self.set.lock().changes = self.changes.take();
    }
}
