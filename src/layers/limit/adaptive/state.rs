//! A command's one adaptive limit: the estimator behind a lock, and what admission reads without it.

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

    /// Those of the layer built last.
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
    needs_refusals_from: AtomicU64,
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
            let found = known(&self.limit).unwrap_or(bounds.initial);
            bounds.clamp(found.min(known(&self.ceiling).unwrap_or(found)) as f64) as u64
        })
    }

    /// Takes in a call that the limit has turned away.
    pub(crate) fn refuse(&self, command: &State, args: &BoundsArgs, now: Tick) {
        if now.0 >= self.needs_refusals_from.load(Relaxed) {
            self.update(command, args, |estimator, ceiling, bounds| {
                // Under a lower ceiling, good latency would pass for room to grow.
                if ceiling.limit().is_none_or(|ceiling| ceiling > estimator.limit().unwrap_or(bounds.initial)) {
                    estimator.refuse(now, bounds);
                }
            });
        }
    }

    /// Takes in a call that has ended, and still has its permit.
    pub(crate) fn record(&self, command: &State, args: &BoundsArgs, now: Tick, ending: Ending) {
        let running = command.permits.taken().max(1);
        self.update(command, args, |estimator, ceiling, bounds| {
            estimator.record(now, ending, running, bounds);
            if let Ending::Answered(_) = ending {
                ceiling.record_answer(now, running, bounds.max);
            }
        });
    }

    /// Takes in a call that the service has turned away for lack of room.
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
        self.needs_refusals_from.store(estimator.needs_refusals_from().0, Relaxed);
    }
}

fn known(limit: &AtomicU64) -> Option<u64> {
    Some(limit.load(Relaxed)).filter(|limit| *limit > 0)
}
