//! Tracks the calls, pools and shared calls that the code on this thread is running inside.

use std::cell::RefCell;
use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::record::Record;
use crate::command::State;
use crate::runtime::sync::thread_local;

thread_local! {
    /// Outermost first.
    static CURRENT: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// A resource that encloses the running code. Waiting for it from inside would deadlock.
#[derive(Clone)]
pub(crate) enum Resource {
    /// The pool with this key.
    Pool(usize),
    /// A cache's shared call. The flag is set if a fallback or a stale entry contributed to its answer.
    SharedCall(Arc<AtomicBool>),
}

#[derive(Clone)]
pub(super) enum Entry {
    /// The record's owner is in its `call`.
    Calling(Arc<Record>),
    /// The record's owner is being polled or dropped.
    Polling(Arc<Record>),
    Resource(Resource),
    /// A boundary: the calls inside it are no part of the calls outside it.
    Separate,
}

impl Entry {
    pub(super) fn record(&self) -> Option<&Arc<Record>> {
        match self {
            Self::Calling(record) | Self::Polling(record) => Some(record),
            Self::Resource(_) | Self::Separate => None,
        }
    }
}

/// Gives access to the scope. A future can be dropped while its thread exits, and the scope then counts as empty.
#[inline]
pub(super) fn with<R: Default>(access: impl FnOnce(&mut Vec<Entry>) -> R) -> R {
    CURRENT.try_with(|entries| access(&mut entries.borrow_mut())).unwrap_or_default()
}

/// Takes an entry out of the scope when dropped.
pub(super) struct Entered;

#[inline]
pub(super) fn enter(entry: Entry) -> Entered {
    with(|entries| entries.push(entry));
    Entered
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        drop(with(Vec::pop));
    }
}

/// Finds the nearest record of this command. The flag says whether its owner is still in its `call`.
#[inline]
pub(super) fn enclosing(command: &State) -> Option<(Arc<Record>, bool)> {
    with(|entries| {
        entries.iter().rev().take_while(|entry| !matches!(entry, Entry::Separate)).find_map(|entry| {
            let record = entry.record().filter(|record| record.command.key() == command.key())?;
            Some((record.clone(), matches!(entry, Entry::Calling(_))))
        })
    })
}

/// Tells the enclosing calls that this call was rejected.
pub(super) fn mark_rejected(rejected: &Record) {
    with(|entries| {
        let around = entries.iter().filter_map(Entry::record);
        let others = around.filter(|record| !std::ptr::eq(record.root(), rejected.root()));
        others.for_each(|record| record.rejected_inside.store(true, Relaxed));
    });
}

/// Tells the nearest enclosing command that a call of this one has failed.
pub(super) fn mark_failed(command: &State) {
    with(|entries| {
        let mut around = entries.iter().rev().filter_map(Entry::record);
        if let Some(nearest) = around.find(|record| record.command.key() != command.key()) {
            records(entries, &nearest.command).for_each(|record| record.mark_failed_inside(command.name()));
        }
    });
}

/// The name of the enclosing command that has this key, and the length of its timeout.
pub(super) fn timeout_of(key: usize) -> Option<(Arc<str>, u64)> {
    with(|entries| {
        let mut around = entries.iter().rev().filter_map(Entry::record).filter(|record| record.command.key() == key);
        around.find_map(|record| Some((record.command.name().clone(), record.own_timeout()?)))
    })
}

/// The records of one command among these entries, innermost first.
pub(super) fn records<'a>(entries: &'a [Entry], command: &'a State) -> impl Iterator<Item = &'a Arc<Record>> {
    let mut last = std::ptr::null();
    let all = entries.iter().rev().filter_map(Entry::record).filter(|record| record.command.key() == command.key());
    // A resumed call has two entries.
    all.filter(move |record| mem::replace(&mut last, Arc::as_ptr(record)) != Arc::as_ptr(record))
}

/// Runs code so that each call that it makes is a call of its own, even on an enclosing call's command.
pub(crate) fn separately<R>(run: impl FnOnce() -> R) -> R {
    let _entered = enter(Entry::Separate);
    run()
}

pub(crate) fn is_inside(resource: &Resource) -> bool {
    with(|entries| {
        entries.iter().any(|entry| match (entry, resource) {
            (Entry::Resource(Resource::Pool(held)), Resource::Pool(wanted)) => held == wanted,
            (Entry::Resource(Resource::SharedCall(held)), Resource::SharedCall(wanted)) => Arc::ptr_eq(held, wanted),
            _ => false,
        })
    })
}

/// Tells the enclosing caches not to store the answer that is being made, because it is a fallback or stale.
pub(crate) fn mark_degraded() {
    with(|entries| {
        for entry in entries {
            if let Entry::Resource(Resource::SharedCall(degraded)) = entry {
                degraded.store(true, Relaxed);
            }
        }
    });
}

/// A copy of a thread's scope, for work that runs elsewhere.
#[derive(Default)]
pub(crate) struct Scope(Vec<Entry>);

impl Scope {
    /// The scope for work that is part of the calls that are running now.
    pub(super) fn of_calls(inside: Resource) -> Self {
        let copy =
            |entry: &Entry| entry.record().map_or_else(|| entry.clone(), |record| Entry::Polling(record.clone()));
        Self(with(|entries| {
            // The work's own records will be entered on top.
            let mut scope = Vec::with_capacity(entries.len() + 3);
            scope.extend(entries.iter().map(copy).chain([Entry::Resource(inside)]));
            scope
        }))
    }

    /// The scope for work that makes calls of its own, and that the running code will wait for.
    pub(crate) fn of_caller() -> Self {
        Self(with(|entries| entries.iter().filter(|entry| matches!(entry, Entry::Resource(_))).cloned().collect()))
    }

    pub(crate) fn inside(mut self, resource: Resource) -> Self {
        self.0.push(Entry::Resource(resource));
        self
    }

    pub(super) fn enter<R>(&mut self, run: impl FnOnce() -> R) -> R {
        struct Swap<'a>(&'a mut Vec<Entry>);
        impl Drop for Swap<'_> {
            fn drop(&mut self) {
                with(|entries| mem::swap(entries, self.0));
            }
        }
        with(|entries| mem::swap(entries, &mut self.0));
        let _swap_back = Swap(&mut self.0);
        run()
    }

    pub(crate) async fn run<F: Future>(mut self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|cx| self.enter(|| work.as_mut().poll(cx))).await
    }
}

/// Joins the scopes of several callers who wait for the same work.
impl<'a> FromIterator<&'a Scope> for Scope {
    fn from_iter<I: IntoIterator<Item = &'a Scope>>(scopes: I) -> Self {
        Self(scopes.into_iter().flat_map(|scope| scope.0.iter().cloned()).collect())
    }
}
