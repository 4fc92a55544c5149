//! The quota that a command's layers share if they describe the same limit, and the settings that apply to it.

use std::fmt;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Key;
use super::ledger::{Claim, Decision, Ledger};
use super::log::{Log, Rate};
use super::queue::Queues;
use super::spec::Spec;
use super::table::Table;
use crate::command::State;
use crate::layers::retention::Retention;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::runtime::sync::atomic::{AtomicBool, AtomicU64};
use crate::settings::{Arg, Origin, Setting, Tuning};

type Quotas = Mutex<Vec<Arc<Quota>>>;

/// Values of `version` that the settings never have. A quota is unused until its first call, and outdated when its
/// command gets another quota.
const UNUSED: u64 = u64::MAX;
const OUTDATED: u64 = u64::MAX - 1;

pub(super) struct Quota {
    pub(super) spec: Spec,
    pub(super) queues: Queues,
    command: Arc<str>,
    ledger: Box<dyn Ledger>,
    secret: RandomState,
    retention: Arc<Retention>,
    was_full: AtomicBool,
    /// The settings of this limit alone. They are used if the command's overrides do not apply to it.
    own_tuning: OnceLock<Box<Tuning>>,
    uses_own_tuning: AtomicBool,
    /// The version of the command's settings that the two fields above reflect.
    version: AtomicU64,
}

impl Quota {
    /// The command's quota for `spec`, which is made on first use.
    pub(super) fn of(command: &State, spec: Spec) -> Arc<Self> {
        let quotas = command.extension::<Quotas>();
        let mut quotas = quotas.lock();
        // Each builder method of a layer makes a new quota, and leaves the previous one unused.
        let is_used = |quota: &Arc<Self>| quota.version.load(Relaxed) != UNUSED;
        quotas.retain(|quota| Arc::strong_count(quota) > 1 || is_used(quota));
        if let Some(known) = quotas.iter().find(|quota| quota.spec.identity() == spec.identity()) {
            return known.clone();
        }
        quotas.iter().filter(|quota| is_used(quota)).for_each(|quota| quota.version.store(OUTDATED, Relaxed));
        let quota = Arc::new(Self {
            queues: Queues::default(),
            command: command.name().clone(),
            ledger: match &spec.store {
                Some(store) => store.open(command, &spec.label(), spec.is_keyed),
                None => Box::new(Table::<Log>::new(spec.is_keyed)),
            },
            secret: RandomState::new(),
            retention: command.extension(),
            was_full: AtomicBool::new(false),
            own_tuning: OnceLock::new(),
            uses_own_tuning: AtomicBool::new(false),
            version: AtomicU64::new(UNUSED),
            spec,
        });
        quotas.push(quota.clone());
        quota
    }

    /// The settings that apply to this limit. Returns `None` if they or the command's settings switch the limit off.
    #[inline]
    pub(super) fn tuning<'a>(&'a self, command: &'a State) -> Option<&'a Tuning> {
        if self.version.load(Acquire) != command.tuning.version() {
            self.retune(command);
        }
        let own_tuning = self.own_tuning.get().filter(|_| self.uses_own_tuning.load(Relaxed));
        let is_off = own_tuning.is_some_and(|own_tuning| !own_tuning.is(Setting::RateLimitEnabled, Arg::NONE));
        (command.is(Setting::RateLimitEnabled) && !is_off).then(|| own_tuning.map_or(&command.tuning, Box::as_ref))
    }

    #[inline]
    pub(super) fn rate(&self, tuning: &Tuning) -> Rate {
        let [calls, period, burst] = self.spec.rate().map(|(setting, arg)| tuning.get(setting, arg));
        Rate { calls, period, burst }
    }

    #[cold]
    fn retune(&self, command: &State) {
        // While this is held no update is under way, so the version and the values belong together.
        let settings = command.environment.settings.lock();
        let quotas = command.extension::<Quotas>();
        let quotas = quotas.lock();
        // With several unnamed limits an override is ambiguous, so it applies to no limit that has a rate in code.
        let unnamed = quotas.iter().filter(|quota| quota.spec.name.is_none() && Arc::strong_count(quota) > 1);
        let is_ambiguous = self.spec.name.is_none() && self.spec.calls != Arg::NONE && unnamed.count() > 1;
        let uses_own_tuning = is_ambiguous || self.spec.name.is_some();
        if uses_own_tuning {
            let (group, name) = (command.tuning.group(), self.spec.name.as_deref().unwrap_or_default());
            let levels = settings.layer_levels(command.name(), group.as_deref(), name);
            self.own_tuning.get_or_init(|| Box::new(Tuning::new())).set_levels(levels);
        }
        self.uses_own_tuning.store(uses_own_tuning, Relaxed);
        let has_changed = self.version.swap(command.tuning.version(), Release) != command.tuning.version();
        drop((quotas, settings));
        if has_changed && is_ambiguous {
            self.report_overrides(command);
        }
    }

    fn report_overrides(&self, command: &State) {
        use Setting::{RateLimitBurst, RateLimitCalls, RateLimitMaxKeys, RateLimitMaxWait, RateLimitPeriod};
        for setting in [RateLimitCalls, RateLimitPeriod, RateLimitBurst, RateLimitMaxWait, RateLimitMaxKeys] {
            if matches!(command.tuning.in_force(setting).origin, Origin::Override(_) | Origin::Group(_)) {
                let [calls, period] = [self.spec.calls, self.spec.period].map(|arg| arg.given().unwrap_or(0));
                tracing::warn!(
                    command = ?self.command,
                    %setting,
                    limit = %format_args!("{calls} per {:?}", Duration::from_nanos(period)),
                    "setting not applied: the command has several rate limits; tell them apart with `named`",
                );
            }
        }
    }

    /// The secret keeps anybody from making up a key that collides with another's.
    #[inline]
    pub(super) fn id(&self, key: &Key) -> u64 {
        if key.as_bytes().is_empty() {
            return 0;
        }
        let mut hasher = self.secret.build_hasher();
        hasher.write(key.as_bytes());
        hasher.finish()
    }

    #[inline]
    pub(super) fn take(&self, key: &Key, claim: &Claim) -> Decision {
        let decision = self.ledger.take(key, claim).unwrap_or_else(|| self.refuse_key(claim));
        if matches!(decision, Decision::Admitted) {
            self.retention.extend(claim.now + claim.rate.memory());
        }
        decision
    }

    /// The wait that this returns is long enough for every current key to become idle, unless that key calls again.
    #[cold]
    fn refuse_key(&self, &Claim { rate, max_keys, .. }: &Claim) -> Decision {
        if !self.was_full.swap(true, Relaxed) {
            let command = &self.command;
            tracing::warn!(?command, max_keys, "`rate_limit.max_keys` is reached, so new keys are refused");
        }
        Decision::Refused(rate.memory())
    }

    pub(super) fn refund(&self, command: &State, id: u64, at: Tick) {
        if let Some(tuning) = self.tuning(command) {
            self.ledger.refund(id, at, self.rate(tuning));
            self.queues.wake_first(id);
        }
    }
}

impl fmt::Debug for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spec.fmt(f)
    }
}
