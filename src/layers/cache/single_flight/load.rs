//! Updates the cache when a shared call ends.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::Key;
use super::entry::Entry;
use super::lookup::Lookup;
use super::status::CallStatus;
use crate::call::Scope;
use crate::command::Command;
use crate::outcome::Outcome;
use crate::protocol::{Audience, Copied, Reuse};
use crate::runtime::clock::Tick;

/// Removes a shared call from the store's calls in flight, whether it finishes, panics or is dropped.
pub(super) struct LoadGuard<P, K: Key, Q> {
    command: Command<P>,
    lookup: Arc<Lookup<K, Q>>,
    status: Arc<CallStatus>,
    is_registered: bool,
}

impl<P, K: Key, Q: Clone> LoadGuard<P, K, Q> {
    pub(super) fn new(command: Command<P>, lookup: Arc<Lookup<K, Q>>, status: Arc<CallStatus>) -> Self {
        Self { command, lookup, status, is_registered: true }
    }

    /// Copies the answer, and stores the copy if the cache may keep it.
    ///
    /// Returns the original result, the entry that waiting callers may use, and whether the answer is degraded.
    pub(super) async fn finish<Request, A>(
        mut self,
        result: thread::Result<A>,
    ) -> (thread::Result<A>, Option<Entry>, bool)
    where
        P: Reuse<Request, A, Query = Q>,
    {
        let Lookup { store, key, query, ttl, audience, config } = &*self.lookup;
        let degraded = self.status.is_degraded();
        let is_shareable = |degraded: bool| !degraded || *audience == Audience::OneRequest;
        let answer = match result {
            Ok(answer) if is_shareable(degraded) => answer,
            unshared => return (unshared, None, degraded),
        };
        let (outcome, supersedes) = (P::judge(&self.command.state.rules, &answer), P::supersedes(&answer));
        let scope = Scope::of_caller().inside(self.status.resource());
        let (answer, copied) = scope.run(P::copy(answer, query.clone(), config.max_body)).await;

        let (at, degraded, is_failure) = (Tick::now(), self.status.is_degraded(), outcome.is_unanswered());
        let is_success = outcome == Outcome::Success && !degraded;
        if is_success {
            store.record_load_time(at.since(self.status.started));
        }
        let entry = match copied {
            Copied::Yes { copy, bytes, lifetime } if is_shareable(degraded) => {
                let bytes = config.weigh.as_ref().and_then(|weigh| weigh(&copy)).unwrap_or(bytes) as u64;
                Some(Entry { copy: Arc::new(copy), stored_at: at, lifetime, bytes, is_failure, degraded })
            }
            Copied::Undeclared(advice) if is_success && !store.has_warned.swap(true, Relaxed) => {
                tracing::warn!(command = ?self.command.state.name(), "the cache did not keep a response: {advice}");
                None
            }
            _ => None,
        };
        // An answer that is not stored, such as "not found", still makes the earlier one out of date.
        let supersedes = supersedes && !is_failure && !degraded;
        let new = match &entry {
            Some(entry) => (is_success || config.keep_failures).then(|| entry.clone()),
            None => (supersedes && self.status.is_followed()).then(|| Entry::unshared(at)),
        };
        let is_kept = new.is_some();
        let is_outdated = |old: &Entry| {
            (is_kept && old.is_unshared())
                || old.is_obsolete(at, *ttl, config.stale_on_error)
                || ((is_kept || supersedes) && self.lookup.is_answered_by::<Request, P, A>(old))
        };
        store.update(key, Some(&self.status), new, is_outdated, config);
        self.is_registered = false;
        (Ok(answer), entry, degraded)
    }
}

impl<P, K: Key, Q> Drop for LoadGuard<P, K, Q> {
    fn drop(&mut self) {
        let Lookup { store, key, config, .. } = &*self.lookup;
        if self.is_registered {
            // If the key's `Hash` or `Eq` panicked here, an answer that is being returned would leak. It is safe to
            // leave the call registered: nobody can join it, and the next call for this key replaces it.
            let _ = catch_unwind(AssertUnwindSafe(|| store.update(key, Some(&self.status), None, |_| false, config)));
        }
    }
}
