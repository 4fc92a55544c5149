//! A full key and its value as text. Properties, YAML, environment variables and nodes are all reduced to these.

use super::format::Quoted;
use crate::settings::{Ignored, SettingsError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pair {
    pub(super) line: Option<usize>,
    pub(super) key: String,
    pub(super) text: String,
}

impl Pair {
    pub(crate) fn new(line: Option<usize>, key: &str, text: &str) -> Self {
        Self { line, key: trim(key), text: trim(text) }
    }

    /// Adds this pair's key, and its line if known, to an error.
    pub(super) fn locate(&self, error: SettingsError) -> SettingsError {
        match self.line {
            Some(line) => error.at(format_args!("line {line} ({})", Quoted(&self.key))),
            None => error.at(Quoted(&self.key)),
        }
    }

    pub(super) fn ignored(&self, reason: &'static str) -> Ignored {
        Ignored { key: self.key[..self.key.floor_char_boundary(1_000)].to_owned(), reason, likely: None }
    }
}

/// Also trims byte-order marks, which concatenated files have in the middle, and the zero-width spaces of pasted
/// text.
fn trim(text: &str) -> String {
    text.trim_matches(|edge: char| edge.is_whitespace() || matches!(edge, '\u{feff}' | '\u{200b}')).to_owned()
}
