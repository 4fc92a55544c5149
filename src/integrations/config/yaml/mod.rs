//! Parses YAML in this crate's layout or in Spring's.

mod flatten;
mod profiles;

use super::dotted::{self, first_part};
use super::format::Document;
use super::properties::{self, PoolKeys};
use crate::settings::SettingsError;

pub(super) fn parse(text: &str, below: &PoolKeys) -> Result<Document, SettingsError> {
    // Text pasted from a web page has non-breaking spaces, which YAML does not treat as whitespace.
    let documents = flatten::documents(&text.replace('\u{a0}', " "))?;
    let keys = || documents.iter().flatten().map(|pair| pair.key.as_str());
    // Spring's layout ignores unknown keys and this crate's refuses them, so a file cannot mix the two.
    let is_spring = keys().any(|key| matches!(first_part(key), "hystrix" | "spring"));
    if is_spring || !keys().any(dotted::may_be_own_layout) {
        let (pairs, inactive) = profiles::select(documents)?;
        // Hystrix uses its default for a key that has no value.
        let (blank, pairs): (Vec<_>, Vec<_>) =
            pairs.into_iter().partition(|pair| pair.text.is_empty() && first_part(&pair.key) == "hystrix");
        let mut document = properties::interpret(&pairs, below)?;
        document.ignored.extend(blank.iter().map(|pair| pair.ignored("it has no value")).chain(inactive));
        return Ok(document);
    }
    let mut document = Document::default();
    documents.iter().try_for_each(|pairs| dotted::read(pairs, &mut document.settings))?;
    document.settings.check()?;
    Ok(document)
}
