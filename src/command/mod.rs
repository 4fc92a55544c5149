//! The state that all layers of one name share, and the handle that those layers are built from.

pub(crate) mod circuit;
mod classify;
mod environment;
mod health;
mod options;
mod permits;
pub(crate) mod registry;
mod snapshot;
mod state;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub use self::circuit::Circuit;
pub(crate) use self::environment::Environment;
pub(crate) use self::health::Timeouts;
pub(crate) use self::permits::{ComputedLimit, Permits, Ticket, Wait};
pub(crate) use self::state::{State, Warning};
use crate::metrics::CommandSnapshot;
use crate::protocol::Plain;
use crate::runtime::clock::Tick;
use crate::settings::{Arg, InForce, Setting, Value};

/// Identifies a layer value and its clones. A call that enters the same layer twice is a nested call.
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
/// Get a command from a [`Registry`](crate::Registry). `P` is its [protocol](crate::protocol), which decides what
/// counts as a failure.
///
/// ```
/// use std::io;
/// use tower_hystrix::{Registry, Verdict};
///
/// let files = Registry::new().command("files").group("storage").classify_errors(|error: &io::Error| {
///     (error.kind() == io::ErrorKind::NotFound).then_some(Verdict::BadRequest)
/// });
/// assert_eq!(files.snapshot().group.as_deref(), Some("storage"));
/// ```
///
/// # Options
///
/// A `Command` is a handle. Methods such as [`group`](Self::group) and [`window`](Self::window) configure the
/// dependency, so they apply to every handle and every layer of that name.
///
/// Each option therefore has one value. Giving the same value again does nothing, and giving a different one panics
/// with the place of the first. To change a value while the program runs, use the [settings](crate::settings).
///
/// Inside [`Registry::try_build`](crate::Registry::try_build), a conflicting or invalid value is an error in place of
/// a panic, and a line of code that runs again may replace the value that it gave before.
///
/// # Classifiers
///
/// Each `classify_*` method takes a closure that returns a [`Verdict`](crate::Verdict) or an `Option<Verdict>`. `None`
/// leaves the case to the default. Several layers may run a classifier for one call, so keep it cheap and free of side
/// effects.
///
/// A command has one classifier for each type. If several of them apply to an error, they are asked in the order in
/// which they were given, and the first verdict wins.
pub struct Command<P = Plain> {
    pub(crate) state: Arc<State>,
    /// The layer that this handle was made for, if any.
    pub(crate) layer: LayerTag,
    protocol: PhantomData<fn() -> P>,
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

    /// The command's circuit, which you can read, trip, reset or force.
    #[must_use]
    pub fn circuit(&self) -> Circuit<'_> {
        self.state.circuit()
    }

    /// The command's current metrics.
    #[must_use]
    pub fn snapshot(&self) -> CommandSnapshot {
        self.state.snapshot(Tick::now())
    }

    /// The current value of a setting for this command, and where that value comes from.
    #[must_use]
    pub fn setting(&self, setting: Setting) -> InForce {
        self.state.tuning.in_force(setting)
    }

    /// Returns a handle for a new layer, and lists that layer's settings from now on. `enabled` is the layer's switch.
    pub(crate) fn mount(&self, enabled: Setting) -> Self {
        self.state.tuning.mount(enabled);
        self.for_layer(LayerTag::new())
    }

    pub(crate) fn for_layer(&self, layer: LayerTag) -> Self {
        Self { layer, ..self.clone() }
    }

    /// Checks a layer's argument. An invalid one is [refused](Self::refuse).
    #[track_caller]
    pub(crate) fn arg(&self, setting: Setting, value: impl Into<Value>) -> Arg {
        match self.state.tuning.arg(setting, value.into()) {
            Ok(arg) => arg,
            Err(error) => {
                self.refuse(error);
                Arg::NONE
            }
        }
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
