//! The count of calls that a limit has let in, and the calls that wait to be.

mod backlog;
mod queue;

use std::any::Any;
use std::fmt::Debug;
use std::sync::OnceLock;
use std::task::Waker;

use self::backlog::Backlog;
pub(crate) use self::backlog::Wait;
use self::queue::Queue;
pub(crate) use self::queue::Ticket;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::{AtomicU64, Ordering};
use crate::settings::{Arg, Setting, Tuning};

/// Set in the count while calls wait. It puts the count over every limit, so that nobody slips past them,
/// and it tells whoever gives a permit back to hand it on.
const WAITERS: u64 = 1 << 63;

/// A limit that a layer works out while calls run, where a semaphore's is a setting.
pub(crate) trait ComputedLimit: Any + Debug + Send + Sync {
    /// `None` if the layer is switched off.
    fn in_force(&self, tuning: &Tuning) -> Option<u64>;
}

/// A count of calls that each caller checks against its own limit.
#[derive(Debug, Default)]
// `State` needs the count to come first.
#[repr(C)]
pub(crate) struct Permits {
    taken: AtomicU64,
    pub(crate) backlog: Backlog,
    queue: Mutex<Queue>,
    computed: OnceLock<Box<dyn ComputedLimit>>,
}

impl Permits {
    /// The limit of a semaphore layer. Calls are counted even when it is off, so that switching it on takes
    /// hold at once.
    #[inline]
    pub(crate) fn fixed_limit(tuning: &Tuning, limit: Arg) -> u64 {
        if tuning.is(Setting::SemaphoreEnabled, Arg::NONE) {
            tuning.get(Setting::SemaphoreLimit, limit)
        } else {
            u64::MAX
        }
    }

    /// Takes a permit if fewer than `limit` are taken and nobody waits. `u64::MAX` always gets one.
    #[inline]
    pub(crate) fn try_take(&self, limit: u64) -> bool {
        self.take_if(|word| word < limit)
    }

    /// Takes a permit that is under `limit`, but over the limit of every call that waits.
    pub(crate) fn try_take_past_queue(&self, limit: u64, tuning: &Tuning) -> bool {
        if self.taken() >= limit {
            return false;
        }
        self.with_queue(tuning, |_| self.take_below(limit))
    }

    /// Returns whether calls wait, in which case the caller must [`serve`](Self::serve) them.
    #[inline]
    pub(crate) fn give_back(&self) -> bool {
        self.taken.fetch_sub(1, Ordering::Release) & WAITERS != 0
    }

    #[inline]
    pub(crate) fn taken(&self) -> u64 {
        self.taken.load(Ordering::Relaxed) & !WAITERS
    }

    pub(crate) fn waiting(&self) -> u64 {
        self.queue.lock().len()
    }

    /// Hands permits to the waiting calls that their limits now have room for.
    #[cold]
    pub(crate) fn serve(&self, tuning: &Tuning) {
        self.with_queue(tuning, |_| {});
    }

    /// Takes the last place in the queue, unless `length` calls wait already.
    pub(crate) fn join(&self, limit: Arg, length: u64, tuning: &Tuning) -> Option<Ticket> {
        self.with_queue(tuning, |queue| {
            (queue.len() < length).then(|| {
                // A permit given back before this is found when the queue is served, and one after it sees the mark.
                self.taken.fetch_or(WAITERS, Ordering::Relaxed);
                queue.push(limit)
            })
        })
    }

    /// Whether the ticket has been handed a permit. If not, `waker` hears when it is.
    pub(crate) fn is_served(&self, ticket: Ticket, waker: &Waker) -> bool {
        let mut waker = waker.clone();
        let mut queue = self.queue.lock();
        queue.waker_mut(ticket).map(|seated| std::mem::swap(seated, &mut waker)).is_none()
    }

    /// Gives up a place in the queue, or the permit that it has been handed.
    pub(crate) fn leave(&self, ticket: Ticket, tuning: &Tuning) {
        self.with_queue(tuning, |queue| {
            let waker = queue.remove(ticket);
            if waker.is_none() {
                self.give_back();
            }
            waker
        });
    }

    /// The command's computed limit, made on first use.
    pub(crate) fn computed<L: ComputedLimit + Default>(&self) -> &L {
        let limit: &dyn Any = &**self.computed.get_or_init(|| Box::<L>::default());
        limit.downcast_ref().expect("only one kind of layer computes a limit")
    }

    pub(crate) fn computed_limit(&self, tuning: &Tuning) -> Option<u64> {
        self.computed.get()?.in_force(tuning)
    }

    #[inline]
    fn take_if(&self, has_room: impl Fn(u64) -> bool) -> bool {
        self.taken.fetch_update(Ordering::Acquire, Ordering::Relaxed, |word| has_room(word).then_some(word + 1)).is_ok()
    }

    fn take_below(&self, limit: u64) -> bool {
        self.take_if(|word| word & !WAITERS < limit)
    }

    /// Serves the queue before and after `edit`, and wakes those served once the lock is released.
    fn with_queue<R>(&self, tuning: &Tuning, edit: impl FnOnce(&mut Queue) -> R) -> R {
        let take = |limit| self.take_below(Self::fixed_limit(tuning, limit));
        let mut queue = self.queue.lock();
        let mut served = queue.serve(take);
        let result = edit(&mut queue);
        served.append(&mut queue.serve(take));
        if queue.len() == 0 {
            self.taken.fetch_and(!WAITERS, Ordering::Relaxed);
        }
        drop(queue);
        served.into_iter().for_each(Waker::wake);
        result
    }
}
