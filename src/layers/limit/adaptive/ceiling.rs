//! Finds the capacity of a service that sheds excess calls. Such a service has no queue, so its latency shows nothing.
//!
//! While the service sheds, the ceiling is the highest number of calls that it was seen to handle at once. The ceiling
//! sometimes rises, to test for more capacity. A service that sheds however few calls it gets is not overloaded, and a
//! limit would only lose more calls, so the ceiling is then lifted for a while.

use crate::runtime::clock::Tick;

/// A round has at least this many answers, and twice as many as run at once.
const MIN_ANSWERS: u64 = 32;
/// A round ends early after this many shed calls, if there are at least three for each answer. This lowers the ceiling
/// before the shed calls can open a circuit.
const MIN_SHEDS: u64 = 4;
/// A round is good if it has more than this many answers for each shed call.
const ANSWERS_PER_SHED: u64 = 16;
/// The most good rounds before the ceiling rises. The pause doubles with each rise that fails.
const MAX_PAUSE: u32 = 32;
/// How often in a row the ceiling is lowered before it is lifted.
const MAX_CUTS: u32 = 3;
/// For how many rounds it then stays lifted.
const IGNORED_ROUNDS: u64 = 32;

#[derive(Debug, Default)]
pub(super) struct Ceiling {
    limit: Option<u64>,
    /// For each answer of this round: its time, and how many calls were running then, not counting those shed since.
    answers: Vec<(Tick, u64)>,
    sheds: u64,
    round_began: Tick,
    /// The last round ended early, so the ceiling comes from the calls that were running and not from answers.
    is_provisional: bool,
    /// Good rounds in a row.
    good_rounds: u32,
    /// How many good rounds it takes before the ceiling rises.
    pause: u32,
    cuts: u32,
    answers_to_ignore: u64,
}

impl Ceiling {
    pub(super) fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// Here and in `record_answer`, `running` includes the call that has ended.
    pub(super) fn record_shed(&mut self, started: Tick, now: Tick, running: u64) {
        let meanwhile = self.answers.iter_mut().rev().take_while(|(at, _)| *at >= started);
        meanwhile.for_each(|(_, running)| *running = running.saturating_sub(1));
        let others = (running - 1).max(1);
        if started <= self.round_began {
            // The call started under an earlier ceiling. But a provisional ceiling may have counted it as handled.
            self.limit = self.limit.map(|limit| if self.is_provisional { limit.min(others) } else { limit });
        } else if self.answers_to_ignore == 0 {
            self.sheds += 1;
            if self.sheds >= MIN_SHEDS.max(3 * self.answers.len() as u64) {
                self.lower(others);
                self.begin_round(now, true);
            }
        }
    }

    /// A ceiling that rises past `max` is lifted.
    pub(super) fn record_answer(&mut self, now: Tick, running: u64, max: u64) {
        self.answers_to_ignore = self.answers_to_ignore.saturating_sub(1);
        if self.limit.is_none() && self.sheds == 0 {
            return;
        }
        self.answers.push((now, running));
        let answers = self.answers.len();
        if (answers as u64) < MIN_ANSWERS.max(2 * running) {
            return;
        }
        if self.sheds * ANSWERS_PER_SHED >= answers as u64 {
            // Use the first half of the answers. Calls that ran beside the later answers may yet be shed.
            self.lower(self.answers[..answers / 2].iter().map(|(_, running)| *running).fold(1, u64::max));
        } else {
            self.raise(max);
        }
        self.begin_round(now, false);
    }

    fn begin_round(&mut self, now: Tick, is_provisional: bool) {
        (self.sheds, self.round_began, self.is_provisional) = (0, now, is_provisional);
        self.answers.clear();
    }

    fn lower(&mut self, handled: u64) {
        if self.cuts == MAX_CUTS {
            *self = Self { answers_to_ignore: MIN_ANSWERS.max(2 * handled) * IGNORED_ROUNDS, ..Self::default() };
            return;
        }
        if self.cuts == 0 {
            self.pause = (self.pause * 2).clamp(1, MAX_PAUSE);
        }
        // A permit outlasts the service's work by the time on the network, so `handled` can be too high.
        let cut = self.limit.map_or(handled, |limit| limit - limit.div_ceil(8));
        (self.limit, self.cuts, self.good_rounds) = (Some(handled.min(cut).max(1)), self.cuts + 1, 0);
    }

    /// Rises by an eighth at first, and by twice as much after each rise that caused no shedding.
    fn raise(&mut self, max: u64) {
        (self.good_rounds, self.cuts) = (self.good_rounds + 1, 0);
        let Some(limit) = self.limit else {
            *self = Self::default();
            return;
        };
        if let Some(rises) = self.good_rounds.checked_sub(self.pause) {
            self.limit = Some(limit + limit.div_ceil(8 >> rises.min(3))).filter(|limit| *limit < max);
        }
    }
}
