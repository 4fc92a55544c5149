//! Takes the snapshot of one command.

use std::time::Duration;

use super::State;
use crate::metrics::{Advice, CircuitState, CommandSnapshot};
use crate::runtime::clock::Tick;
use crate::settings::{Arg, Setting, Value};

impl State {
    pub(crate) fn snapshot(&self, now: Tick) -> CommandSnapshot {
        let (circuit, next_probe_in, opening) = self.circuit().status(now);
        let [in_flight, peak_in_flight, minute_peak_in_flight] = self.meter.callers.peaks(now, self.in_flight.get());
        let (lifetime_callers, callers) = self.meter.callers.counts(now);
        let (lifetime, rolling) = self.meter.counts(now);
        let (lifetime_latency, latency) = self.meter.latency(now);
        let (lifetime_batch_sizes, batch_sizes) = self.meter.batch_sizes(now);
        let answer_latency = self.meter.answer_latency(&lifetime_latency, now);
        let mut advice = Advice::suggest(&answer_latency, self.meter.callers.answering_peak(), &lifetime);
        advice.extend(self.meter.timeouts.warnings(&answer_latency));
        let mut snapshot = CommandSnapshot {
            name: self.name().clone(),
            group: self.group.lock().clone(),
            circuit,
            circuit_without_effect: None,
            opening,
            latest_error: self.meter.errors.latest(),
            next_probe_in,
            health: self.meter.health(now),
            in_flight,
            streams: self.streams.taken(),
            peak_in_flight,
            minute_peak_in_flight,
            permits: self.permits.taken(),
            waiting: self.permits.waiting(),
            poll_wait: self.meter.poll_wait(now),
            limit: None,
            window: Duration::from_nanos(self.tuning.get(Setting::MetricsWindow, Arg::NONE)),
            rolling,
            lifetime,
            callers,
            lifetime_callers,
            timed_out_after: self.meter.timeouts.fired(now),
            gave_up_after: self.meter.timeouts.longest_wait(now),
            latency,
            lifetime_latency,
            answer_latency,
            advice,
            batch_sizes,
            lifetime_batch_sizes,
            settings: self.tuning.mounted(),
        };
        // After the command's own settings, so that `CommandSnapshot::setting` finds those first.
        for layer in self.tuning.layer_names() {
            let levels = self.environment.settings.lock().layer_levels(self.name(), snapshot.group.as_deref(), &layer);
            snapshot.settings.extend(levels.overrides_of(&layer, Setting::RateLimitEnabled.section()));
        }
        if circuit != CircuitState::Closed && snapshot.setting(Setting::BreakerEnabled).is_none() {
            (snapshot.circuit, snapshot.circuit_without_effect) = (CircuitState::Closed, Some(circuit));
            (snapshot.next_probe_in, snapshot.opening) = (None, None);
        }
        if let Some(&Value::Count(limit)) = snapshot.setting(Setting::SemaphoreLimit) {
            snapshot.limit = self.is(Setting::SemaphoreEnabled).then_some(limit);
        }
        snapshot.limit = snapshot.limit.into_iter().chain(self.permits.computed_limit(&self.tuning)).min();
        snapshot
    }
}
