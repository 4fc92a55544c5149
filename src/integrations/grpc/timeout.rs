//! The `grpc-timeout` header: up to eight digits, then a unit.

use http::{HeaderMap, HeaderName, HeaderValue};

const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

const MAX_DIGITS: usize = 8;
const MAX_COUNT: u64 = 99_999_999;

/// Each unit and its length in nanoseconds, smallest first.
const UNITS: [(u8, u64); 6] = [
    (b'n', 1),
    (b'u', 1_000),
    (b'm', 1_000_000),
    (b'S', 1_000_000_000),
    (b'M', 60_000_000_000),
    (b'H', 3_600_000_000_000),
];

/// Returns the request's timeout in nanoseconds, or `None` if the header is missing or malformed.
#[inline]
pub(super) fn read(headers: &HeaderMap) -> Option<u64> {
    parse(super::status::header(headers, &GRPC_TIMEOUT)?.as_bytes())
}

/// Sets the request's timeout to `nanos`, unless it already has a shorter one.
pub(super) fn shorten(headers: &mut HeaderMap, nanos: u64) {
    if read(headers).is_none_or(|allowed| nanos < allowed) {
        headers.insert(GRPC_TIMEOUT, format(nanos));
    }
}

fn parse(value: &[u8]) -> Option<u64> {
    let (unit, digits) = value.split_last()?;
    let (_, scale) = UNITS.iter().find(|(name, _)| name == unit)?;
    let is_count = (1..=MAX_DIGITS).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_count.then(|| digits.iter().fold(0, |count, digit| count * 10 + u64::from(digit - b'0')).saturating_mul(*scale))
}

/// Formats a timeout. It rounds up, so that the server does not give up before our deadline and get blamed for that.
fn format(nanos: u64) -> HeaderValue {
    let mut counts = UNITS.iter().map(|&(unit, scale)| (nanos.max(1).div_ceil(scale), char::from(unit)));
    let (count, unit) = counts.find(|(count, _)| *count <= MAX_COUNT).expect("any span fits in hours");
    HeaderValue::try_from(format!("{count}{unit}")).expect("digits and a letter")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// An independent implementation of the grammar, to compare `parse` with.
    fn by_the_grammar(value: &[u8]) -> Option<u64> {
        let text = str::from_utf8(value).ok().filter(|text| text.is_ascii() && !text.starts_with('+'))?;
        let (digits, unit) =
            text.split_at_checked(text.len().checked_sub(1)?).filter(|(digits, _)| digits.len() <= 8)?;
        let count = u128::from(digits.parse::<u32>().ok()?);
        let nanos = match unit {
            "H" => count * 3_600 * 10_u128.pow(9),
            "M" => count * 60 * 10_u128.pow(9),
            "S" => count * 10_u128.pow(9),
            "m" => count * 10_u128.pow(6),
            "u" => count * 10_u128.pow(3),
            "n" => count,
            _ => return None,
        };
        Some(nanos.try_into().unwrap_or(u64::MAX))
    }

    fn any_span() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64_u32).prop_map(|(nanos, shift)| nanos >> shift)
    }

    #[test]
    fn longest_value_saturates() {
        assert_eq!(parse(b"99999999H"), Some(u64::MAX));
        assert_eq!(parse(b"100000000n"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2_000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_are_read_by_the_grammar(value in prop::collection::vec(any::<u8>(), 0..12)) {
            prop_assert_eq!(parse(&value), by_the_grammar(&value));
        }

        #[test]
        fn near_misses_are_read_by_the_grammar(value in "[-+ ]?[0-9]{0,10}[.é]?[HMSmunhs]{0,2}") {
            prop_assert_eq!(parse(value.as_bytes()), by_the_grammar(value.as_bytes()));
        }

        #[test]
        fn sent_time_is_never_early_and_barely_late(nanos in any_span()) {
            let sent = parse(format(nanos).as_bytes()).unwrap();
            prop_assert!(sent >= nanos && sent - nanos <= (nanos / 99_999).max(1), "{nanos} became {sent}");
        }

        #[test]
        fn shortening_keeps_the_lesser_time(first in any_span(), second in any_span()) {
            let mut headers = HeaderMap::new();
            shorten(&mut headers, first);
            shorten(&mut headers, second);
            prop_assert_eq!(read(&headers), parse(format(first.min(second)).as_bytes()));
        }
    }
}
