//! What a run amounts to.

use std::ops::Range;

use crate::load::{Call, Ending};

/// Recovery is judged over windows of this many seconds.
const WINDOW: f64 = 0.5;

pub fn during(calls: &[Call], seconds: &Range<f64>) -> Vec<Call> {
    calls.iter().filter(|call| seconds.contains(&call.due)).copied().collect()
}

pub fn count(calls: &[Call], is_counted: impl Fn(&Call) -> bool) -> usize {
    calls.iter().filter(|call| is_counted(call)).count()
}

pub fn percent(calls: &[Call], is_counted: impl Fn(&Call) -> bool) -> f64 {
    100.0 * count(calls, is_counted) as f64 / calls.len() as f64
}

/// Of the time until a caller had any response, or hung up.
pub fn p99(calls: &[Call]) -> String {
    let mut latencies: Vec<_> = calls.iter().map(|call| call.latency).collect();
    latencies.sort_unstable();
    format!("{} ms", latencies[latencies.len() * 99 / 100].as_millis())
}

/// The share answered in time, that of fallbacks in time if there were any, and the p99.
pub fn cell(calls: &[Call]) -> String {
    let fallbacks = percent(calls, |call| call.ending == Ending::Fallback);
    let fallbacks = if fallbacks > 0.0 { format!(" + {}%", rounded(fallbacks)) } else { String::new() };
    format!("{}%{fallbacks}, {}", rounded(percent(calls, Call::is_answered)), p99(calls))
}

/// With a decimal near either end, where a whole number would hide the few calls that differ.
fn rounded(percent: f64) -> String {
    let distance = percent.min(100.0 - percent);
    format!("{percent:.*}", usize::from(distance > 0.0 && distance < 2.0))
}

/// The time from the incident's end until the first of the windows that are all well.
pub fn recovery(calls: &[Call], after: &Range<f64>, is_well: impl Fn(&[Call]) -> bool) -> String {
    let windows = ((after.end - after.start) / WINDOW) as u32;
    let window = |index: u32| after.start + f64::from(index) * WINDOW..after.start + f64::from(index + 1) * WINDOW;
    match (0..windows).rfind(|index| !is_well(&during(calls, &window(*index)))).map_or(0, |last| last + 1) {
        first if first == windows => format!("over {} s", after.end - after.start),
        first => format!("{} s", f64::from(first) * WINDOW),
    }
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}
