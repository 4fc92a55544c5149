//! Exponential backoff with jitter.

/// Doubles `base` `times` times, up to `cap`. Then takes off up to half, as `jitter` goes from 0 to 1.
pub(crate) fn doubled(base: u64, times: u32, cap: u64, jitter: f64) -> u64 {
    let wait = base.saturating_mul(2_u64.saturating_pow(times)).min(cap);
    wait - (((wait / 2) as f64 * jitter) as u64).min(wait / 2)
}

#[cfg(test)]
mod tests {
    use super::doubled;
    use crate::runtime::clock::MAX_NANOS;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn wait_doubles_up_to_the_cap() {
        let waits = [0, 1, 2, 3, 4, 5].map(|times| doubled(2 * SECOND, times, 30 * SECOND, 0.0) / SECOND);
        assert_eq!(waits, [2, 4, 8, 16, 30, 30]);
    }

    #[test]
    fn jitter_takes_off_at_most_half() {
        assert_eq!([0.0, 0.5, 1.0].map(|jitter| doubled(100, 1, 1_000, jitter)), [200, 150, 100]);
    }

    #[test]
    fn any_number_of_failures_stays_within_bounds() {
        for times in [63, 64, 1_025, u32::MAX] {
            assert_eq!(doubled(2 * SECOND, times, 30 * SECOND, 0.0), 30 * SECOND);
            assert_eq!(doubled(2 * SECOND, times, 30 * SECOND, 1.0), 15 * SECOND);
            assert_eq!(doubled(MAX_NANOS, times, MAX_NANOS - 2, 1.0), MAX_NANOS / 2 - 1);
            assert_eq!(doubled(0, times, 30 * SECOND, 0.5), 0);
        }
    }
}
