//! A command's one adaptive limit: the estimator behind a lock, and the atomics that admission reads.

use super::ceiling::Ceiling;
use super::estimator::{Bounds, Estimator};
use super::round::Ending;
use crate::command::{ComputedLimit, State};
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::settings::{Arg, Setting, Tuning, Value};

/// The arguments of one adaptive layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct BoundsArgs {
    pub(crate) initial: Arg,
    pub(crate) min: Arg,
    pub(crate) max: Arg,
    pub(crate) tolerance_percent: Arg,
}

impl BoundsArgs {
    fn resolve(&self, tuning: &Tuning) -> Bounds {
        Bounds {
            initial: tuning.get(Setting::AdaptiveInitialLimit, self.initial),
            min: tuning.get(Setting::AdaptiveMinLimit, self.min),
            max: tuning.get(Setting::AdaptiveMaxLimit, self.max),
            tolerance: tuning.get(Setting::AdaptiveTolerancePercent, self.tolerance_percent) as f64 / 100.0,
        }
    }

    /// The arguments of the layer that was built last.
    fn listed(tuning: &Tuning) -> Self {
        let arg = |setting| match tuning.in_force(setting).value {
            Value::Count(count) => Arg::unlisted(count),
            _ => Arg::NONE,
        };
        Self {
            initial: arg(Setting::AdaptiveInitialLimit),
            min: arg(Setting::AdaptiveMinLimit),
            max: arg(Setting::AdaptiveMaxLimit),
            tolerance_percent: arg(Setting::AdaptiveTolerancePercent),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Adaptive {
    /// The estimator's limit, or zero while it has none.
    limit: AtomicU64,
    needs_rejections_from: AtomicU64,
    /// The ceiling, or zero while there is none.
    ceiling: AtomicU64,
    estimates: Mutex<(Estimator, Ceiling)>,
}

impl ComputedLimit for Adaptive {
    fn in_force(&self, tuning: &Tuning) -> Option<u64> {
        self.limit(tuning, &BoundsArgs::listed(tuning))
    }
}

impl Adaptive {
    pub(super) fn of(command: &State) -> &Self {
        command.permits.computed()
    }

    /// `None` if the layer is switched off.
    pub(crate) fn limit(&self, tuning: &Tuning, args: &BoundsArgs) -> Option<u64> {
        tuning.is(Setting::AdaptiveEnabled, Arg::NONE).then(|| {
            let bounds = args.resolve(tuning);
            let found = non_zero(&self.limit).unwrap_or(bounds.initial);
            bounds.clamp(found.min(non_zero(&self.ceiling).unwrap_or(found)) as f64) as u64
        })
    }

    /// Records a call that the limit has rejected.
    pub(crate) fn record_rejection(&self, command: &State, args: &BoundsArgs, now: Tick) {
        if now.0 >= self.needs_rejections_from.load(Relaxed) {
            self.update(command, args, |estimator, ceiling, bounds| {
                // If the ceiling caused the rejection, the estimator would mistake the good latency for room to grow.
                if ceiling.limit().is_none_or(|ceiling| ceiling > estimator.limit().unwrap_or(bounds.initial)) {
                    estimator.record_rejection(now, bounds);
                }
            });
        }
    }

    /// Records a call that has ended. The call must still hold its permit.
    pub(crate) fn record(&self, command: &State, args: &BoundsArgs, now: Tick, ending: Ending) {
        let running = command.permits.taken().max(1);
        self.update(command, args, |estimator, ceiling, bounds| {
            estimator.record(now, ending, running, bounds);
            if let Ending::Answered(_) = ending {
                ceiling.record_answer(now, running, bounds.max);
            }
        });
    }

    /// Records a call that the service has shed because it is overloaded.
    pub(crate) fn record_shed(&self, command: &State, args: &BoundsArgs, started: Tick) {
        let (now, running) = (Tick::now(), command.permits.taken().max(1));
        self.update(command, args, |_, ceiling, _| ceiling.record_shed(started, now, running));
    }

    fn update(&self, command: &State, args: &BoundsArgs, update: impl FnOnce(&mut Estimator, &mut Ceiling, &Bounds)) {
        let bounds = args.resolve(&command.tuning);
        let (estimator, ceiling) = &mut *self.estimates.lock();
        update(estimator, ceiling, &bounds);
        self.limit.store(estimator.limit().unwrap_or(0), Relaxed);
        self.ceiling.store(ceiling.limit().unwrap_or(0), Relaxed);
        self.needs_rejections_from.store(estimator.needs_rejections_from().0, Relaxed);
    }
}

fn non_zero(limit: &AtomicU64) -> Option<u64> {
    Some(limit.load(Relaxed)).filter(|limit| *limit > 0)
}
