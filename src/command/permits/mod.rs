//! Counts the calls that hold a permit, and queues the calls that wait for one.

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

/// This bit is set in the count while calls wait. It puts the count above every limit, so that no new call overtakes
/// the queue. It also tells a call that releases a permit to serve the queue.
const WAITERS: u64 = 1 << 63;

/// A limit that a layer computes at run time. A semaphore's limit is a setting instead.
pub(crate) trait ComputedLimit: Any + Debug + Send + Sync {
    /// Returns the current limit, or `None` if the layer is switched off.
    fn in_force(&self, tuning: &Tuning) -> Option<u64>;
}

/// A count of permits in use. It has no limit of its own: each caller passes the limit to check it against.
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
    /// Returns the limit of a semaphore layer. A disabled semaphore gets `u64::MAX` and still counts its calls, so that
    /// enabling it takes effect at once.
    #[inline]
    pub(crate) fn fixed_limit(tuning: &Tuning, limit: Arg) -> u64 {
        if tuning.is(Setting::SemaphoreEnabled, Arg::NONE) {
            tuning.get(Setting::SemaphoreLimit, limit)
        } else {
            u64::MAX
        }
    }

    /// Takes a permit if fewer than `limit` are taken and no call is waiting. A limit of `u64::MAX` always succeeds.
    #[inline]
    pub(crate) fn try_take(&self, limit: u64) -> bool {
        self.take_if(|word| word < limit)
    }

    /// Takes a permit ahead of the queue, if `limit` has room but the lower limits of the waiting calls do not.
    pub(crate) fn try_take_past_queue(&self, limit: u64, tuning: &Tuning) -> bool {
        if self.taken() >= limit {
            return false;
        }
        self.with_queue(tuning, |_| self.take_below(limit))
    }

    /// Releases a permit. Returns whether calls are waiting, in which case the caller must [`serve`](Self::serve) them.
    #[inline]
    pub(crate) fn release(&self) -> bool {
        self.taken.fetch_sub(1, Ordering::Release) & WAITERS != 0
    }

    #[inline]
    pub(crate) fn taken(&self) -> u64 {
        self.taken.load(Ordering::Relaxed) & !WAITERS
    }

    pub(crate) fn waiting(&self) -> u64 {
        self.queue.lock().len()
    }

    /// Gives permits to the waiting calls whose limits now have room.
    #[cold]
    pub(crate) fn serve(&self, tuning: &Tuning) {
        self.with_queue(tuning, |_| {});
    }

    /// Joins the back of the queue, or returns `None` if `length` calls are already waiting.
    pub(crate) fn join(&self, limit: Arg, length: u64, tuning: &Tuning) -> Option<Ticket> {
        self.with_queue(tuning, |queue| {
            (queue.len() < length).then(|| {
                // No release is missed. `with_queue` finds a permit that was released before this line, and a later
                // release sees the bit.
                self.taken.fetch_or(WAITERS, Ordering::Relaxed);
                queue.push(limit)
            })
        })
    }

    /// Returns whether the ticket has been given a permit. If not, `waker` is woken when it is.
    pub(crate) fn is_served(&self, ticket: Ticket, waker: &Waker) -> bool {
        let mut waker = waker.clone();
        let mut queue = self.queue.lock();
        queue.waker_mut(ticket).map(|stored| std::mem::swap(stored, &mut waker)).is_none()
    }

    /// Leaves the queue. If the ticket has already been given a permit, releases that permit.
    pub(crate) fn leave(&self, ticket: Ticket, tuning: &Tuning) {
        self.with_queue(tuning, |queue| {
            let waker = queue.remove(ticket);
            if waker.is_none() {
                self.release();
            }
            waker
        });
    }

    /// Returns the command's computed limit, which is created on first use.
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

    /// Runs `edit` on the locked queue, serving the queue before and after. Wakes the served calls after unlocking.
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
