//! What the end of a shared call does to the cache.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::Key;
use super::entry::Entry;
use super::lookup::Lookup;
use super::status::Status;
use crate::call::Scope;
use crate::command::Command;
use crate::outcome::Outcome;
use crate::protocol::{Audience, Copied, Reuse};
use crate::runtime::clock::Tick;

/// Takes a shared call off the list, however it ends.
pub(super) struct Load<P, K: Key, Q> {
    command: Command<P>,
    lookup: Arc<Lookup<K, Q>>,
    status: Arc<Status>,
    is_listed: bool,
}

impl<P, K: Key, Q: Clone> Load<P, K, Q> {
    pub(super) fn new(command: Command<P>, lookup: Arc<Lookup<K, Q>>, status: Arc<Status>) -> Self {
        Self { command, lookup, status, is_listed: true }
    }

    /// Gives the result back with an entry for the other callers, which is also kept if it is fit to be, and whether
    /// it is degraded.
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

        let (at, degraded, unanswered) = (Tick::now(), self.status.is_degraded(), outcome.is_unanswered());
        let is_success = outcome == Outcome::Success && !degraded;
        if is_success {
            store.record_load(at.since(self.status.started));
        }
        let entry = match copied {
            Copied::Yes { copy, bytes, lifetime } if is_shareable(degraded) => {
                let bytes = config.weigh.as_ref().and_then(|weigh| weigh(&copy)).unwrap_or(bytes) as u64;
                Some(Entry { copy: Arc::new(copy), at, lifetime, bytes, unanswered, degraded })
            }
            Copied::Undeclared(advice) if is_success && !store.has_warned.swap(true, Relaxed) => {
                tracing::warn!(command = ?self.command.state.name(), "the cache did not keep a response: {advice}");
                None
            }
            _ => None,
        };
        // An answer that is not kept, such as "not found", still says that the earlier one no longer holds.
        let supersedes = supersedes && !unanswered && !degraded;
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
        self.is_listed = false;
        (Ok(answer), entry, degraded)
    }
}

impl<P, K: Key, Q> Drop for Load<P, K, Q> {
    fn drop(&mut self) {
        let Lookup { store, key, config, .. } = &*self.lookup;
        if self.is_listed {
            // A panic from the key would leak an answer that is being returned. A call that stays on the list is dead,
            // and the key's next call replaces it.
            let _ = catch_unwind(AssertUnwindSafe(|| store.update(key, Some(&self.status), None, |_| false, config)));
        }
    }
}
