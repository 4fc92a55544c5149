//! The options that code gives a command. All handles of a name share them, so conflicting values are refused.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::panic::Location;
use std::time::Duration;
use std::{fmt, mem};

use super::Command;
use super::registry::Registry;
use crate::runtime::sync::Mutex;
use crate::settings::{Setting, SettingsError, Value};

const GROUP: &str = "the group";

/// An option's name, and for a classifier the type that it classifies.
type OptionKey = (String, Option<TypeId>);

/// Each option's value, and the place in the user's code that gave it.
type Options = Mutex<BTreeMap<OptionKey, (OptionValue, &'static Location<'static>)>>;

/// The options that the latest run of [`Command::build_stack`] gave.
#[derive(Default)]
struct StackOptions(Mutex<Vec<OptionKey>>);

#[derive(Clone, PartialEq)]
enum OptionValue {
    Text(String),
    /// Closures cannot be compared, so two count as equal if they have the same type. If a closure holds data, its
    /// type says too little, and it must also come from the same place.
    Closure(TypeId, Option<&'static Location<'static>>),
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "they act on the shared state")]
impl<P> Command<P> {
    /// Puts the command in a group. The group's settings then apply to the command, and can choose its thread pool.
    #[track_caller]
    pub fn group(self, name: &str) -> Self {
        if self.claim_value(GROUP, Value::from(name)) {
            self.state.join_group(name);
        }
        self
    }

    /// Sets the time span that health, rolling counts and percentiles cover. The default is 10 s.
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
    #[track_caller]
    pub fn count_rejections(self, count: bool) -> Self {
        self.set(Setting::HealthCountRejections, count)
    }

    /// Sets how long a call must have run to count as a timeout when it is dropped or another deadline ends it.
    /// A call that ends sooner counts as cancelled.
    ///
    /// By default the command derives this time from the latency of its latest successes.
    ///
    /// # Panics
    ///
    /// If `after` is zero.
    #[track_caller]
    pub fn abandoned_after(self, after: Duration) -> Self {
        self.set(Setting::HealthAbandonedAfter, after)
    }
}

impl<P> Command<P> {
    /// Sets an option for the user, unless the value is invalid or conflicts with an earlier one.
    #[track_caller]
    pub(crate) fn set(self, setting: Setting, value: impl Into<Value>) -> Self {
        let value = value.into();
        if let Err(error) = setting.check(&value) {
            self.refuse(error);
        } else if self.claim_value(format_args!("`{setting}`"), &value) {
            self.overwrite(setting, value);
        }
        self
    }

    /// Sets a value that this crate has chosen, whatever it was before.
    pub(crate) fn overwrite(&self, setting: Setting, value: Value) {
        self.state.edit(|| self.state.tuning.set(setting, value)).expect("the value is known to be valid");
    }

    /// Puts the command in a group, unless the user has chosen one. The user may also choose another later.
    pub(crate) fn default_group(self, name: &str) -> Self {
        if !self.state.extension::<Options>().lock().contains_key(&(GROUP.into(), None)) {
            self.state.join_group(name);
        }
        self
    }

    /// Runs the closure that builds the stack of a key or an endpoint. Its data may have changed since its last run, so
    /// it may replace any option that it gave this command then.
    pub(crate) fn build_stack<T>(&self, registry: &Registry, build: impl FnOnce() -> T) -> Result<T, SettingsError> {
        let (options, own) = (self.state.extension::<Options>(), self.state.extension::<StackOptions>());
        let earlier = mem::take(&mut *own.0.lock());
        options.lock().retain(|key, _| !earlier.contains(key));
        let others: Vec<_> = options.lock().keys().cloned().collect();
        let result = registry.try_build(build);
        let given = options.lock().keys().filter(|key| !others.contains(key)).cloned().collect();
        *own.0.lock() = given;
        result
    }

    /// Records an option's value, and returns whether the caller may apply it.
    #[track_caller]
    pub(crate) fn claim_value(&self, option: impl fmt::Display, value: impl fmt::Display) -> bool {
        self.claim((option.to_string(), None), OptionValue::Text(value.to_string()))
    }

    /// Records the closure that `method` was given for the type `Key`, and returns whether the caller may apply it.
    #[track_caller]
    pub(crate) fn claim_closure<Key: ?Sized + 'static, F: 'static>(&self, method: &str, _closure: &F) -> bool {
        let place = (size_of::<F>() > 0).then_some(Location::caller());
        self.claim((format!("`{method}`"), Some(TypeId::of::<Key>())), OptionValue::Closure(TypeId::of::<F>(), place))
    }

    #[track_caller]
    fn claim(&self, key: OptionKey, value: OptionValue) -> bool {
        let (options, here) = (self.state.extension::<Options>(), Location::caller());
        let (first, place) = options.lock().entry(key.clone()).or_insert_with(|| (value.clone(), here)).clone();
        if first == value {
            return true;
        }
        // A closure that builds a stack from data runs again when the data has changed.
        if place == here && self.is_in_try_build() {
            options.lock().insert(key, (value, here));
            return true;
        }
        let option = key.0;
        let conflict = match (value, first) {
            (OptionValue::Text(value), OptionValue::Text(first)) => {
                format!("{option} cannot be set to {value}, because {place} has set it to {first}")
            }
            _ => format!("{option} cannot take this closure, because {place} has given it another"),
        };
        self.refuse(SettingsError::new(format_args!("{conflict}; all handles of a command share its options")));
        false
    }
}
