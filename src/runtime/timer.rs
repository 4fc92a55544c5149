//! A timer for deadlines that are almost never reached.
//!
//! Registering each call with tokio would take a lock that all threads share, twice. Instead, calls join their thread's
//! alarm, which is one tokio timer set to the earliest of their deadlines. When it fires it wakes them all, and the
//! calls with time left join again. A call that outlives two alarms gets its own tokio timer, so that many slow calls
//! do not keep waking each other. This needs no task, and works with paused time.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use slab::Slab;
use tokio::runtime;
use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use crate::runtime::clock::Tick;
use crate::runtime::sync::{Mutex, thread_local};

const MAX_ALARMS_PER_CALL: u8 = 2;

/// The number of alarms on each thread. Timeouts of very different lengths use different alarms.
const NUM_ALARMS: usize = 8;

thread_local! {
    static ALARMS: RefCell<[Option<Alarm>; NUM_ALARMS]> = const { RefCell::new([const { None }; NUM_ALARMS]) };
}

#[derive(Default)]
struct Waiters {
    wakers: Slab<Waker>,
    fires_at: Option<Tick>,
    /// How often the alarm has fired. Firing empties the set, so a registration is valid only in its own round.
    round: u64,
}

#[derive(Default)]
#[repr(align(64))]
struct WakerSet(Mutex<Waiters>);

impl Wake for WakerSet {
    fn wake(self: Arc<Self>) {
        let mut waiters = self.0.lock();
        waiters.round += 1;
        waiters.fires_at = None;
        let mut wakers = [const { None }; 32];
        let first = waiters.wakers.len().min(wakers.len());
        let mut drained = waiters.wakers.drain();
        wakers[..first].fill_with(|| drained.next());
        // This allocates only if the wakers do not all fit in the array.
        let rest: Vec<_> = drained.collect();
        drop(waiters);
        wakers.into_iter().flatten().chain(rest).for_each(Waker::wake);
    }
}

struct Alarm {
    runtime: runtime::Id,
    sleep: Pin<Box<Sleep>>,
    set: Arc<WakerSet>,
}

impl Alarm {
    /// Registers the waker, or returns `None` if the deadline has passed.
    fn join(&mut self, deadline: Tick, waker: &Waker) -> Option<Registration> {
        let waker = waker.clone();
        let mut waiters = self.set.0.lock();
        let is_earliest = waiters.fires_at.is_none_or(|at| deadline < at);
        let registration =
            Registration { index: waiters.wakers.insert(waker), round: waiters.round, set: self.set.clone() };
        if !is_earliest {
            return Some(registration);
        }
        waiters.fires_at = Some(deadline);
        drop(waiters);

        self.sleep.as_mut().reset(deadline.to_instant());
        let set = Waker::from(self.set.clone());
        if pin!(unconstrained(self.sleep.as_mut())).poll(&mut Context::from_waker(&set)).is_pending() {
            return Some(registration);
        }
        drop(registration);
        set.wake();
        None
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // The thread is ending or has moved to another runtime, so wake the waiters to join another alarm.
        self.set.wake_by_ref();
    }
}

struct Registration {
    set: Arc<WakerSet>,
    index: usize,
    round: u64,
}

impl Registration {
    /// Updates the registered waker. Returns `false` if the alarm has fired since it was registered.
    fn renew(&self, waker: &Waker) -> bool {
        let mut waiters = self.set.0.lock();
        if waiters.round != self.round {
            return false;
        }
        let known = &mut waiters.wakers[self.index];
        let replaced = (!known.will_wake(waker)).then(|| std::mem::replace(known, waker.clone()));
        drop(waiters);
        drop(replaced);
        true
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut waiters = self.set.0.lock();
        let waker = (waiters.round == self.round).then(|| waiters.wakers.remove(self.index));
        drop(waiters);
        drop(waker);
    }
}

#[derive(Default)]
enum Waiting {
    #[default]
    NotYet,
    Registered {
        registration: Registration,
        alarms: u8,
    },
    OwnTimer(Pin<Box<Sleep>>),
}

/// Waits for one deadline, which must be the same on every poll.
#[derive(Default)]
pub(crate) struct Timer(Waiting);

impl Timer {
    /// Resolves at `deadline`. `length` is the timeout's approximate length, which selects the alarm.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, deadline: Tick, length: u64) -> Poll<()> {
        let alarms = match &mut self.0 {
            Waiting::NotYet => 0,
            _ if Tick::now() >= deadline => return Poll::Ready(()),
            Waiting::Registered { registration, .. } if registration.renew(cx.waker()) => return Poll::Pending,
            Waiting::Registered { alarms, .. } => *alarms + 1,
            Waiting::OwnTimer(sleep) => return pin!(unconstrained(sleep)).poll(cx),
        };
        if alarms == MAX_ALARMS_PER_CALL {
            self.0 = Waiting::OwnTimer(Box::pin(sleep_until(deadline.to_instant())));
            return self.poll(cx, deadline, length);
        }
        let Some(registration) = join(deadline, length, cx.waker()) else { return Poll::Ready(()) };
        self.0 = Waiting::Registered { registration, alarms };
        Poll::Pending
    }
}

fn join(deadline: Tick, length: u64, waker: &Waker) -> Option<Registration> {
    let class = ((length >> 21 | 1).ilog2() as usize / 2).min(NUM_ALARMS - 1);
    let runtime = runtime::Handle::current().id();
    // Take the alarm out of the `RefCell` while using it, because a waker can run code that re-enters this function.
    let mut alarm = ALARMS
        .with(|alarms| alarms.borrow_mut()[class].take())
        .filter(|alarm| alarm.runtime == runtime)
        .unwrap_or_else(|| Alarm { runtime, sleep: Box::pin(sleep_until(deadline.to_instant())), set: Arc::default() });
    let registration = alarm.join(deadline, waker);
    let displaced = ALARMS.with(|alarms| alarms.borrow_mut()[class].replace(alarm));
    drop(displaced);
    registration
}
