//! Rejects the less important calls first when a limit is nearly full.
//!
//! ```
//! use tower::{Service, ServiceBuilder};
//! use tower_hystrix::{ErrorKind, Priority, Registry, SemaphoreLayer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let search = Registry::new().command("search");
//! let rank = |from: &&str| if *from == "crawler" { Priority::Background } else { Priority::Normal };
//! let mut service = ServiceBuilder::new()
//!     .layer(SemaphoreLayer::new(&search, 2).priority(rank))
//!     .service_fn(|_from: &str| std::future::pending::<std::io::Result<String>>());
//!
//! let _first = service.call("customer");
//! assert_eq!(service.call("crawler").await.unwrap_err().kind(), ErrorKind::SemaphoreFull);
//! let _second = service.call("customer");
//! assert_eq!(search.snapshot().permits, 2);
//! # }
//! ```
//!
//! The semaphore, the adaptive limit and the rate limit each take a `priority` closure.
//!
//! **Defaults.** Low calls are shed once 80% of the limit is in use, and background calls once 50% is. A limit that is
//! idle admits one call of any priority. Only normal calls wait in a semaphore's queue or for a rate limit.
//!
//! **Reports.** A call that is shed has the limit's usual outcome, `SemaphoreFull` or `RateLimited`. Priorities do not
//! change how the command's health is judged.
//!
//! **Place.** A priority is an option of a limit, and not a layer of its own.

use std::fmt;

use crate::command::Command;
use crate::settings::{Arg, Setting, Tuning};

/// How much a call matters when a limit is nearly full. See the [module](self).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Shed first: work that nobody waits for, such as a prefetch or a batch job.
    Background,
    /// Shed next: optional work, such as recommendations.
    Low,
    /// May use the whole limit.
    #[default]
    Normal,
}

impl Priority {
    /// The part of a limit that calls of this priority may fill. `u64::MAX` stands for no limit.
    #[inline]
    pub(crate) fn share(self, limit: u64, tuning: &Tuning) -> u64 {
        let percent = match self {
            Self::Background => Setting::PriorityBackgroundPercent,
            Self::Low => Setting::PriorityLowPercent,
            Self::Normal => return limit,
        };
        if limit == u64::MAX { limit } else { (limit * tuning.get(percent, Arg::NONE) / 100).max(1) }
    }
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "it acts on the shared state")]
impl<P> Command<P> {
    /// Sets the shares of a limit at which low and background calls are shed. The defaults are 80 and 50.
    ///
    /// # Panics
    ///
    /// If either percentage is zero or over 100.
    #[track_caller]
    pub fn shed_at(self, low_percent: u8, background_percent: u8) -> Self {
        self.set(Setting::PriorityLowPercent, usize::from(low_percent))
            .set(Setting::PriorityBackgroundPercent, usize::from(background_percent))
    }
}

/// The type parameter of a limit without priorities. Every call is [`Priority::Normal`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Unranked;

/// The type parameter of a limit whose closure gives each call its priority.
#[derive(Clone)]
pub struct Ranked<F>(F);

impl<F> Ranked<F> {
    pub(crate) fn new<P>(command: &Command<P>, rank: F) -> Self {
        command.state.tuning.mount(Setting::PriorityEnabled);
        Self(rank)
    }
}

impl<F> fmt::Debug for Ranked<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ranked").finish_non_exhaustive()
    }
}

pub(crate) use self::sealed::Rank;

mod sealed {
    use super::{Priority, Ranked, Setting, Unranked};
    use crate::command::State;

    pub trait Rank<Request> {
        fn of(&self, request: &Request, command: &State) -> Priority;
    }

    impl<Request> Rank<Request> for Unranked {
        #[inline]
        fn of(&self, _: &Request, _: &State) -> Priority {
            Priority::Normal
        }
    }

    impl<F: Fn(&Request) -> Priority, Request> Rank<Request> for Ranked<F> {
        #[inline]
        fn of(&self, request: &Request, command: &State) -> Priority {
            if command.is(Setting::PriorityEnabled) { (self.0)(request) } else { Priority::Normal }
        }
    }
}
