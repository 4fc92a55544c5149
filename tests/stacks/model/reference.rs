//! What the fallback, breaker, semaphore, timeout and pool must do, in any order, written plainly.

use std::collections::BTreeMap;

use tower_hystrix::{CircuitState, Outcome};

use crate::support::stack::{Ending, Kind};

/// Times are in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub limit: usize,
    pub threads: usize,
    pub timeout: u64,
    pub min_calls: usize,
    pub open_for: u64,
    pub is_forced_open: bool,
}

/// What a caller is left with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    Outcome(Outcome),
    Fallback,
    Panic,
}

#[derive(Clone, Copy, Debug)]
enum Circuit {
    Closed { calls: usize, errors: usize },
    Open { until: u64 },
    HalfOpen { probe: Option<usize> },
}

pub struct Reference {
    kinds: Vec<Kind>,
    pub terms: Terms,
    now: u64,
    circuit: Circuit,
    /// Each call in the service, with its ending and its deadline.
    pub running: BTreeMap<usize, (Ending, u64)>,
    pub ended: BTreeMap<usize, (Outcome, Seen)>,
}

impl Reference {
    pub fn new(kinds: &[Kind], terms: Terms) -> Self {
        let circuit = Circuit::Closed { calls: 0, errors: 0 };
        Self { kinds: kinds.to_vec(), terms, now: 0, circuit, running: BTreeMap::new(), ended: BTreeMap::new() }
    }

    fn depth(&self, kind: Kind) -> Option<usize> {
        self.kinds.iter().position(|known| *known == kind)
    }

    pub fn circuit(&self) -> CircuitState {
        match self.circuit {
            _ if self.depth(Kind::Breaker).is_none() => CircuitState::Closed,
            _ if self.terms.is_forced_open => CircuitState::ForcedOpen,
            Circuit::Closed { .. } => CircuitState::Closed,
            Circuit::Open { until } if self.now < until => CircuitState::Open,
            Circuit::Open { .. } | Circuit::HalfOpen { .. } => CircuitState::HalfOpen,
        }
    }

    pub fn call(&mut self, id: usize, ending: Ending) {
        for (depth, kind) in self.kinds.clone().into_iter().enumerate() {
            let refusal = match kind {
                Kind::Semaphore if self.running.len() >= self.terms.limit => Outcome::SemaphoreFull,
                Kind::Pool if self.running.len() >= self.terms.threads => Outcome::PoolFull,
                Kind::Breaker if !self.admit(id) => Outcome::CircuitOpen,
                _ => continue,
            };
            return self.end(id, refusal, Some(depth));
        }
        self.running.insert(id, (ending, self.now + self.terms.timeout));
    }

    fn admit(&mut self, id: usize) -> bool {
        match self.circuit {
            _ if self.terms.is_forced_open => return false,
            Circuit::Closed { .. } => return true,
            Circuit::Open { until } if self.now < until => return false,
            Circuit::HalfOpen { probe: Some(_) } => return false,
            Circuit::Open { .. } | Circuit::HalfOpen { probe: None } => {}
        }
        self.circuit = Circuit::HalfOpen { probe: Some(id) };
        true
    }

    pub fn finish(&mut self, id: usize) {
        match self.running[&id].0 {
            Ending::Answer => self.end(id, Outcome::Success, None),
            Ending::NotFound => self.end(id, Outcome::BadRequest, None),
            Ending::Fail => self.end(id, Outcome::Failure, Some(self.kinds.len())),
            Ending::Panic => {
                self.end(id, Outcome::Failure, self.depth(Kind::Pool));
                if self.depth(Kind::Pool).is_none() {
                    self.ended.insert(id, (Outcome::Failure, Seen::Panic));
                }
            }
        }
    }

    pub fn cancel(&mut self, id: usize) {
        self.end(id, Outcome::Cancelled, None);
    }

    pub fn jump(&mut self, millis: u64) {
        self.now += millis;
        let Some(depth) = self.depth(Kind::Timeout) else { return };
        for (id, (_, deadline)) in self.running.clone() {
            if deadline <= self.now {
                self.end(id, Outcome::Timeout, Some(depth));
            }
        }
    }

    /// A fallback answers if it is further out than the depth at which the call `failed`.
    fn end(&mut self, id: usize, outcome: Outcome, failed: Option<usize>) {
        let falls_back = self.depth(Kind::Fallback).zip(failed).is_some_and(|(fallback, failed)| fallback < failed);
        self.running.remove(&id);
        self.ended.insert(id, (outcome, if falls_back { Seen::Fallback } else { Seen::Outcome(outcome) }));
        if self.depth(Kind::Breaker).is_some() {
            self.circuit = self.judge(id, outcome);
        }
    }

    fn judge(&self, id: usize, outcome: Outcome) -> Circuit {
        use Outcome::{Failure, PoolFull, SemaphoreFull, Success, Timeout};
        let open = Circuit::Open { until: self.now + self.terms.open_for };
        match (self.circuit, outcome) {
            (Circuit::Closed { calls, errors }, Success | Failure | Timeout | SemaphoreFull | PoolFull) => {
                let (calls, errors) = (calls + 1, errors + usize::from(outcome != Success));
                if calls >= self.terms.min_calls && errors * 2 >= calls {
                    open
                } else {
                    Circuit::Closed { calls, errors }
                }
            }
            (Circuit::HalfOpen { probe }, _) if probe == Some(id) => match outcome {
                Success => Circuit::Closed { calls: 1, errors: 0 },
                Failure | Timeout => open,
                _ => Circuit::HalfOpen { probe: None },
            },
            (unchanged, _) => unchanged,
        }
    }
}
