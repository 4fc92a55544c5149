//! The percentiles of a command's latest answers.
//!
//! The command's histogram cannot be used for this. It includes fast failures and omits the slow attempts that lost, so
//! its percentile would keep falling and ever more calls would be hedged.

use std::array;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::runtime::sync::Mutex;

const KEPT: usize = 1_000;
const BETWEEN_SORTS: usize = 50;

#[derive(Debug, Default)]
struct Latest {
    latencies: VecDeque<u64>,
    unsorted: usize,
}

#[derive(Debug)]
pub(super) struct Latencies {
    latest: Mutex<Latest>,
    /// Zero until the first sort.
    percentiles: [AtomicU64; 100],
}

impl Default for Latencies {
    fn default() -> Self {
        Self { latest: Mutex::default(), percentiles: array::from_fn(|_| AtomicU64::new(0)) }
    }
}

impl Latencies {
    pub(super) fn percentile(&self, percent: u64) -> Option<u64> {
        Some(self.percentiles[percent as usize].load(Relaxed)).filter(|latency| *latency > 0)
    }

    pub(super) fn record(&self, latency: u64) {
        let mut latest = self.latest.lock();
        if latest.latencies.len() == KEPT {
            latest.latencies.pop_front();
        }
        latest.latencies.push_back(latency.max(1));
        latest.unsorted = (latest.unsorted + 1) % BETWEEN_SORTS;
        if latest.unsorted > 0 {
            return;
        }
        let mut sorted = Vec::from(latest.latencies.clone());
        drop(latest);
        sorted.sort_unstable();
        for (percent, percentile) in self.percentiles.iter().enumerate() {
            percentile.store(sorted[sorted.len() * percent / 100], Relaxed);
        }
    }
}
