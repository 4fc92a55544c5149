//! YAML, in this crate's layout or in Spring's.

mod flatten;
mod profiles;

use super::dotted::{self, first_part};
use super::format::Document;
use super::properties::{self, PoolKeys};
use crate::settings::SettingsError;

pub(super) fn parse(text: &str, below: &PoolKeys) -> Result<Document, SettingsError> {
    // Text pasted from a web page has spaces that do not break, which YAML takes for letters.
    let documents = flatten::documents(&text.replace('\u{a0}', " "))?;
    let keys = || documents.iter().flatten().map(|pair| pair.key.as_str());
    // Spring's layout passes over unknown keys, where ours refuses them, so a file is read as one or the other.
    let is_spring = keys().any(|key| matches!(first_part(key), "hystrix" | "spring"));
    if is_spring || !keys().any(dotted::looks_like_ours) {
        let (pairs, inactive) = profiles::select(documents)?;
        // Hystrix takes its default for a key with nothing after it.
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
