//! An `Arc` whose clones and drops seldom touch its count.
//!
//! Every layer clones its command into every call, and axum clones every layer, so all threads would fight
//! over one count. Here a dropped clone goes on a small shelf of its thread, where the next clone finds it.
//! The price is that a value can outlive its last user: each thread may keep `SHELVES` of them.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::{array, fmt};

const SHELVES: usize = 8;
const SPARES: usize = 16;

/// A type that has [`Spares`] in a thread-local.
pub trait Recycle: Sized {
    /// `None` while the thread is ending.
    fn with_spares<R>(access: impl FnOnce(&Spares<Self>) -> R) -> Option<R>;
}

/// One thread's spare clones.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Spares<T>([Shelf<T>; SHELVES]);

/// Spare clones of one value, at the front of `spares`.
struct Shelf<T> {
    address: Cell<usize>,
    len: Cell<usize>,
    spares: [Cell<Option<Arc<T>>>; SPARES],
}

impl<T> Spares<T> {
    pub(crate) const fn new() -> Self {
        let shelves =
            [const { Shelf { address: Cell::new(0), len: Cell::new(0), spares: [const { Cell::new(None) }; SPARES] } };
                SHELVES];
        Self(shelves)
    }

    #[inline]
    fn shelf(&self, address: usize) -> &Shelf<T> {
        // Fibonacci hashing, since values of one size lie at regular distances.
        &self.0[((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHELVES.ilog2())) as usize]
    }

    #[inline]
    fn take(&self, address: usize) -> Option<Arc<T>> {
        let shelf = self.shelf(address);
        let last = shelf.len.get().wrapping_sub(1);
        let spare = shelf.spares.get(last).filter(|_| shelf.address.get() == address)?;
        shelf.len.set(last);
        spare.take()
    }

    /// Gives the clone back if there is no room for it.
    #[inline]
    fn put(&self, value: Arc<T>) -> Option<Arc<T>> {
        let address = Arc::as_ptr(&value).addr();
        let shelf = self.shelf(address);
        let Some(vacant) = shelf.spares.get(shelf.len.get()).filter(|_| shelf.address.get() == address) else {
            return Some(value);
        };
        shelf.len.set(shelf.len.get() + 1);
        vacant.replace(Some(value))
    }

    /// Drops a clone that found no room, and clears its shelf for the next one.
    #[cold]
    #[inline(never)]
    fn make_room(&self, value: Arc<T>) {
        let address = Arc::as_ptr(&value).addr();
        let shelf = self.shelf(address);
        if shelf.address.replace(address) != address && shelf.len.replace(0) > 0 {
            // All come off before any is dropped, since a value's drop may come back here.
            drop::<[_; SPARES]>(array::from_fn(|at| shelf.spares[at].take()));
        }
        drop(value);
    }
}

pub struct Recycled<T: Recycle> {
    /// Only `None` during the drop.
    arc: Option<Arc<T>>,
}

impl<T: Recycle> Recycled<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { arc: Some(Arc::new(value)) }
    }

    #[inline]
    fn arc(&self) -> &Arc<T> {
        self.arc.as_ref().expect("only a drop takes the value")
    }

    #[inline]
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.arc(), other.arc())
    }
}

impl<T: Recycle> Clone for Recycled<T> {
    #[inline]
    fn clone(&self) -> Self {
        let arc = self.arc();
        let spare = T::with_spares(|spares| spares.take(Arc::as_ptr(arc).addr())).flatten();
        Self { arc: Some(spare.unwrap_or_else(|| arc.clone())) }
    }
}

impl<T: Recycle> Drop for Recycled<T> {
    #[inline]
    fn drop(&mut self) {
        let Some(value) = self.arc.take() else { return };
        T::with_spares(|spares| spares.put(value).map(|value| spares.make_room(value)));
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
        assert!(kept.join().unwrap() <= SHELVES);
        assert_eq!(Arc::strong_count(&alive), 1);
    }
}
