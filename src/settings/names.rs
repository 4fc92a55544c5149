//! Matches names that are spelt differently: in environment variables, or by mistake.

use std::sync::Arc;

/// A name as it is spelt in an environment variable: `user-service` is `USER_SERVICE`.
pub(crate) fn variable_form(name: &str) -> String {
    name.replace(|character: char| !character.is_alphanumeric(), "_").to_uppercase()
}

/// The name that `given` most likely misspells. Case is ignored, and one edit is allowed for every three characters.
pub(super) fn nearest<'a>(given: &str, names: impl Iterator<Item = &'a Arc<str>>) -> Option<Arc<str>> {
    let given = variable_form(&given[..given.floor_char_boundary(256)]);
    let max_edits = (given.chars().count() / 3).min(4);
    let candidates = names.filter(|name| name.len().abs_diff(given.len()) <= 4);
    let distances = candidates.map(|name| (strsim::osa_distance(&given, &variable_form(name)), name));
    distances.filter(|(distance, _)| *distance <= max_edits).min().map(|(_, name)| name.clone())
}
