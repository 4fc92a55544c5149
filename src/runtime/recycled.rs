//! An `Arc` whose clones and drops seldom touch its count.
//!
//! Every call clones its command, and axum clones every layer for every call, so all threads would fight over
//! one count. Here a dropped clone goes on a small stack of its thread, where the next clone finds it. The
//! price is that a value can outlive its last user, until its thread has made `SPARES` more drops than clones.

use std::cell::Cell;
use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::{array, fmt};

const SPARES: usize = 16;

/// A type that has [`Spares`] in a thread-local.
pub trait Recycle: Sized {
    /// `None` while the thread is ending.
    fn with_spares<R>(access: impl FnOnce(&Spares<Self>) -> R) -> Option<R>;
}

/// One thread's spare clones. The first `len` slots are full and the others are empty.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Spares<T> {
    len: Cell<usize>,
    slots: [Cell<Option<Arc<T>>>; SPARES],
}

impl<T> Spares<T> {
    pub(crate) const fn new() -> Self {
        Self { len: Cell::new(0), slots: [const { Cell::new(None) }; SPARES] }
    }

    /// The latest spare, if it is a clone of `value`.
    #[inline]
    fn take(&self, value: &Arc<T>) -> Option<Arc<T>> {
        let last = self.len.get().wrapping_sub(1);
        let slot = self.slots.get(last)?;
        let spare = slot.take()?;
        if !Arc::ptr_eq(&spare, value) {
            mem::forget(slot.replace(Some(spare)));
            return None;
        }
        self.len.set(last);
        Some(spare)
    }

    #[inline]
    fn put(&self, value: Arc<T>) {
        let len = self.len.get();
        let Some(slot) = self.slots.get(len) else { return self.clear(value) };
        self.len.set(len + 1);
        mem::forget(slot.replace(Some(value)));
    }

    #[cold]
    #[inline(never)]
    fn clear(&self, overflow: Arc<T>) {
        // All come off before any is dropped, since a value's drop may come back here.
        let spares: [_; SPARES] = array::from_fn(|at| self.slots[at].take());
        self.len.set(0);
        drop((spares, overflow));
    }
}

pub struct Recycled<T: Recycle> {
    /// Only `None` during the drop.
    arc: Option<Arc<T>>,
}

impl<T: Recycle> Recycled<T> {
    pub(crate) fn new(value: T) -> Self {
        Arc::new(value).into()
    }

    #[inline]
    fn arc(&self) -> &Arc<T> {
        self.arc.as_ref().expect("only a drop takes the value")
    }

    /// For keeping in an `Option` at no cost in size. `from` gives it back.
    #[inline]
    pub(crate) fn into_arc(mut self) -> Arc<T> {
        self.arc.take().expect("only a drop takes the value")
    }

    #[inline]
    pub(crate) fn clone_of(arc: &Arc<T>) -> Self {
        T::with_spares(|spares| spares.take(arc)).flatten().unwrap_or_else(|| arc.clone()).into()
    }

    #[inline]
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.arc(), other.arc())
    }
}

impl<T: Recycle> From<Arc<T>> for Recycled<T> {
    #[inline]
    fn from(arc: Arc<T>) -> Self {
        Self { arc: Some(arc) }
    }
}

impl<T: Recycle> Clone for Recycled<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self::clone_of(self.arc())
    }
}

impl<T: Recycle> Drop for Recycled<T> {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn put<T: Recycle>(arc: Arc<T>) {
            T::with_spares(|spares| spares.put(arc));
        }
        if let Some(arc) = self.arc.take() {
            put(arc);
        }
    }
}

impl<T: Recycle> Deref for Recycled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.arc()
    }
}

impl<T: Recycle + fmt::Debug> fmt::Debug for Recycled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its `Arc` counts the values that are alive.
    struct Value(usize, #[expect(dead_code, reason = "it is only dropped")] Arc<()>);

    impl Recycle for Value {
        fn with_spares<R>(access: impl FnOnce(&Spares<Self>) -> R) -> Option<R> {
            std::thread_local!(static SPARE: Spares<Value> = const { Spares::new() });
            SPARE.try_with(access).ok()
        }
    }

    #[test]
    fn clones_are_of_the_right_value_and_a_thread_keeps_few_and_only_while_it_lives() {
        let alive = Arc::new(());
        let token = alive.clone();
        let kept = std::thread::spawn(move || {
            let values: Vec<_> = (0..100).map(|id| Recycled::new(Value(id, token.clone()))).collect();
            for (id, value) in values.iter().enumerate().cycle().take(300) {
                for count in [1, 3, SPARES * 2] {
                    assert!(vec![value.clone(); count].iter().all(|clone| clone.0 == id));
                }
            }
            drop(values);
            Arc::strong_count(&token) - 2
        });
        assert!(kept.join().unwrap() <= SPARES);
        assert_eq!(Arc::strong_count(&alive), 1);
    }
}
