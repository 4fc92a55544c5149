//! A whole key and its value as text, which is what properties, YAML, variables and nodes all come down to.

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

/// Joined files have a byte-order mark in the middle, and pasted text has spaces of no width.
fn trim(text: &str) -> String {
    text.trim_matches(|edge: char| edge.is_whitespace() || matches!(edge, '\u{feff}' | '\u{200b}')).to_owned()
}
