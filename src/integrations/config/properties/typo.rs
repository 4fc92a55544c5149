//! Suggests the Hystrix key that a misspelt key was meant to be.

use super::key::Family;

/// An unknown key: its family, and the text after `hystrix.FAMILY.`.
pub(super) struct Typo<'a>(pub(super) &'static Family, pub(super) &'a str);

impl Typo<'_> {
    /// Returns the most similar valid key, if any is similar enough.
    pub(super) fn likely(&self) -> Option<String> {
        let (family, rest) = (self.0, Some(self.1).filter(|rest| rest.len() <= 300)?);
        // The property may start after any dot, or at the very start if the name was left out.
        let starts = rest.rmatch_indices('.').take(6).map(|(dot, _)| (&rest[..dot], &rest[dot + 1..]));
        let guesses = starts.chain([("default", rest)]).flat_map(|(name, given)| {
            family.properties.iter().map(move |&(property, _)| (distance(given, property), name.len(), name, property))
        });
        let (_, _, name, property) = guesses.filter(|(distance, ..)| *distance <= 40).min()?;
        Some(family.key(name, property))
    }
}

/// Returns the edit distance as a percentage of the length. A property whose last part is right counts as close,
/// however many other parts are missing.
fn distance(given: &str, property: &str) -> usize {
    let word = |part: Option<&str>| part.unwrap_or_default().replace(['-', '_'], "").to_ascii_lowercase();
    let [given_start, start] = [given, property].map(|key| word(key.split('.').next()));
    let [given_end, end] = [given, property].map(|key| word(key.rsplit('.').next()));
    let at_most = match (given_start == start, given_end == end && end != "enabled") {
        (true, true) => 20,
        (false, true) => 30,
        (_, false) => 100,
    };
    (edits(given, property) * 100 / given.len().max(property.len())).min(at_most)
}

pub(super) fn resembles(given: &str, word: &str) -> bool {
    given.len().abs_diff(word.len()) <= 2 && edits(given, word) <= 2
}

/// Returns the Levenshtein distance, ignoring case.
fn edits(from: &str, to: &str) -> usize {
    strsim::levenshtein(&from.to_ascii_lowercase(), &to.to_ascii_lowercase())
}
