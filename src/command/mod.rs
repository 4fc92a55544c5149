//! A name's shared state, and the handle that layers are built from.

pub(crate) mod circuit;
mod environment;
mod health;
mod permits;
pub(crate) mod registry;
mod snapshot;
mod state;

use std::error::Error as StdError;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

pub use self::circuit::Circuit;
pub(crate) use self::environment::Environment;
pub(crate) use self::health::Timeouts;
pub(crate) use self::permits::{ComputedLimit, Permits, Ticket, Wait};
pub(crate) use self::state::{State, Warning};
use crate::metrics::CommandSnapshot;
use crate::outcome::Verdict;
use crate::protocol::Plain;
use crate::runtime::clock::Tick;
use crate::settings::{Arg, InForce, Setting, Value};

/// Stands for a layer value and its clones. A call that meets a layer which it is already inside is a nested call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LayerTag(pub(crate) u32);

impl LayerTag {
    const NONE: Self = Self(0);
    /// A command has one circuit, so any second breaker starts a nested call.
    pub(crate) const BREAKER: Self = Self(1);

    pub(crate) fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(2);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// One dependency: the counts, circuit and permits that all layers built from it share.
///
/// Get one from a [`Registry`](crate::Registry). It is a handle, so what you set on it holds for every
/// handle of that name, and the latest setting wins. `P` is the [protocol](crate::protocol), which
/// decides what failure means.
///
/// ```
/// use std::io;
/// use tower_hystrix::{Registry, Verdict};
///
/// let files = Registry::new().command("files").group("storage").classify_errors(|error: &io::Error| {
///     match error.kind() {
///         io::ErrorKind::NotFound => Verdict::BadRequest,
///         _ => Verdict::Failure,
///     }
/// });
/// assert_eq!(files.snapshot().group.as_deref(), Some("storage"));
/// ```
pub struct Command<P = Plain> {
    pub(crate) state: Arc<State>,
    /// The layer that this handle was made for, if any.
    pub(crate) layer: LayerTag,
    protocol: PhantomData<fn() -> P>,
}

// These act on the shared state, so dropping the handle that they return loses nothing.
#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate)]
impl<P> Command<P> {
    /// Puts the command in a group. Settings for the group then apply to it, and can name its pool.
    pub fn group(self, name: &str) -> Self {
        self.state.join_group(name);
        self
    }

    /// Sets how far back health, rolling counts and percentiles look. The default is 10 s.
    ///
    /// # Panics
    ///
    /// If `window` is under a millisecond.
    #[track_caller]
    pub fn window(self, window: Duration) -> Self {
        self.set(Setting::MetricsWindow, window)
    }

    /// With `true`, every call that a semaphore or a pool rejects is an error and can open the circuit, as in Hystrix.
    ///
    /// By default a rejection is an error only while jobs that have timed out hold a pool's threads.
    pub fn count_rejections(self, count: bool) -> Self {
        self.set(Setting::HealthCountRejections, count)
    }

    /// Counts a call that is cut short after this long as a timeout, and one that is cut short sooner as cancelled.
    ///
    /// By default the command judges that from how long its latest successes took.
    ///
    /// # Panics
    ///
    /// If `after` is zero.
    #[track_caller]
    pub fn abandoned_after(self, after: Duration) -> Self {
        self.set(Setting::HealthAbandonedAfter, after)
    }

    /// Judges the service's errors of type `E`, wherever they are in an error's chain of sources.
    ///
    /// It also finds them in an `anyhow::Error`. Each type has one classifier. An error that none matches is a failure,
    /// and after five of those in a row a plain command logs their type once.
    pub fn classify_errors<E: StdError + 'static>(
        self,
        classify: impl Fn(&E) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        self.state.rules.classify_errors::<E>(move |error| {
            let mut chain = std::iter::successors(Some(error), |&error| error.source());
            chain.find_map(|error| error.downcast_ref()).map(&classify)
        });
        self
    }

    /// Judges errors that cannot be named by type, such as boxed strings.
    pub fn classify_dyn_errors(
        self,
        classify: impl Fn(&(dyn StdError + 'static)) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        self.state.rules.classify_errors::<dyn StdError>(move |error| Some(classify(error)));
        self
    }

    #[track_caller]
    pub(crate) fn set(self, setting: Setting, value: impl Into<Value>) -> Self {
        if let Err(error) = self.state.edit(|| self.state.tuning.set(setting, value.into())) {
            panic!("{error}");
        }
        self
    }
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate)]
impl Command {
    /// Judges the service's answers of type `T`, for a service that reports failure in an `Ok`.
    ///
    /// Each layer may ask, so keep it cheap and free of side effects.
    pub fn classify_answers<T: 'static>(self, classify: impl Fn(&T) -> Verdict + Send + Sync + 'static) -> Self {
        Plain::classify_answers(&self.state.rules, classify);
        self
    }
}

impl<P> Command<P> {
    pub(crate) fn new(state: Arc<State>) -> Self {
        Self { state, layer: LayerTag::NONE, protocol: PhantomData }
    }

    /// The command's name.
    #[must_use]
    pub fn name(&self) -> &str {
        self.state.name()
    }

    /// The command's circuit, to read or to steer by hand.
    #[must_use]
    pub fn circuit(&self) -> Circuit<'_> {
        self.state.circuit()
    }

    /// The command's metrics now.
    #[must_use]
    pub fn snapshot(&self) -> CommandSnapshot {
        self.state.snapshot(Tick::now())
    }

    /// The value that a setting has for this command now, and where it comes from.
    #[must_use]
    pub fn setting(&self, setting: Setting) -> InForce {
        self.state.tuning.in_force(setting)
    }

    /// A handle for a new layer, whose settings are listed from now on. `enabled` is the layer's switch.
    pub(crate) fn mount(&self, enabled: Setting) -> Self {
        self.state.tuning.mount(enabled);
        self.for_layer(LayerTag::new())
    }

    pub(crate) fn for_layer(&self, layer: LayerTag) -> Self {
        Self { layer, ..self.clone() }
    }

    /// Checks a layer's argument, and panics with its name if it is impossible.
    #[track_caller]
    pub(crate) fn arg(&self, setting: Setting, value: impl Into<Value>) -> Arg {
        self.state.tuning.arg(setting, value)
    }
}

impl<P> Clone for Command<P> {
    #[inline]
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), ..*self }
    }
}

impl<P> fmt::Debug for Command<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Command").field(self.state.name()).finish()
    }
}
