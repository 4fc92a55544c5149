//! Keeps the circuit of the shared command closed while keys that found no room use it.
//!
//! Those keys have nothing to do with each other, so a key that is down must not open a circuit for the others.

use crate::command::Command;
use crate::runtime::clock::Tick;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::SeqCst;
use crate::settings::Setting;

/// When a key last found no room, or zero if no key has done so recently.
#[derive(Default)]
pub(super) struct Overflow(AtomicU64);

impl Overflow {
    pub(super) fn note<P>(&self, shared: &Command<P>, now: Tick) {
        if self.0.swap(now.0, SeqCst) == 0 {
            self.apply(shared);
        }
    }

    /// Stops forcing the circuit closed once no key has overflowed for `idle` nanoseconds.
    pub(super) fn expire<P>(&self, shared: &Command<P>, now: Tick, idle: u64) {
        if self.0.fetch_update(SeqCst, SeqCst, |at| (at != 0 && now.since(Tick(at)) >= idle).then_some(0)).is_ok() {
            self.apply(shared);
        }
    }

    /// This checks again after each write, because another thread may have made the opposite change meanwhile.
    fn apply<P>(&self, shared: &Command<P>) {
        let mut applied = None;
        loop {
            let is_overflowing = self.0.load(SeqCst) != 0;
            if applied.replace(is_overflowing) == Some(is_overflowing) {
                return;
            }
            shared.overwrite(Setting::BreakerForceClosed, is_overflowing.into());
        }
    }
}
