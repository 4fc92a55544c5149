//! Parses the bytes of a file or node into [`Settings`].

use std::fmt;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use super::properties::{self, PoolKeys};
use super::{toml, yaml};
use crate::settings::{Ignored, Settings, SettingsError};

/// The size limit of a file or node, in bytes: 1 MiB.
pub const MAX_SIZE: usize = 1 << 20;

/// The format of a settings file or node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// TOML, with this crate's names for settings.
    Toml,
    /// Java properties, with Hystrix's keys.
    Properties,
    /// YAML, with this crate's names for settings, or with Hystrix's keys among those of a Spring application.
    Yaml,
}

/// The parsed content of a file or node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// The settings, ready for [`Source::apply`](crate::settings::Source::apply).
    pub settings: Settings,
    /// Hystrix's keys that have no effect, and keys that look like misspellings of them.
    pub ignored: Vec<Ignored>,
    pub(super) pool_keys: PoolKeys,
}

impl Document {
    /// Returns whether this document sets every key that `other` sets. The values may differ.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.pool_keys.has_all_of(&other.pool_keys)
            && other.settings.iter().all(|(scope, setting, _)| self.settings.get(scope.clone(), setting).is_some())
    }
}

impl Format {
    /// Returns the format that a file's extension names.
    ///
    /// # Errors
    ///
    /// Fails unless the extension is `toml`, `properties`, `yaml` or `yml`, in upper or lower case.
    pub fn of(path: impl AsRef<Path>) -> Result<Self, SettingsError> {
        match path.as_ref().extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Ok(Self::Toml),
            Some("properties") => Ok(Self::Properties),
            Some("yaml" | "yml") => Ok(Self::Yaml),
            _ => Err(SettingsError::new("expected a file name that ends in .toml, .properties, .yaml or .yml")),
        }
    }

    /// Parses and validates a whole document. It must be in UTF-8, unless a byte-order mark names another encoding.
    ///
    /// ```
    /// use tower_hystrix::config::Format;
    ///
    /// let ours = Format::Toml.parse("command.users.breaker.force_open = true")?;
    /// let theirs = Format::Properties.parse("hystrix.command.users.circuitBreaker.forceOpen=true")?;
    /// assert_eq!(ours.settings, theirs.settings);
    /// # Ok::<_, tower_hystrix::settings::SettingsError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails at the first bad key or value, and names its line. Also fails if there are more than [`MAX_SIZE`] bytes.
    pub fn parse(self, content: impl AsRef<[u8]>) -> Result<Document, SettingsError> {
        self.parse_over(content.as_ref(), &PoolKeys::default())
    }

    /// Like [`parse`](Self::parse), but combines the document's pool keys with those of the earlier documents.
    pub(super) fn parse_over(self, content: &[u8], below: &PoolKeys) -> Result<Document, SettingsError> {
        if content.len() > MAX_SIZE {
            return Err(SettingsError::new(format_args!("too large, expected at most {MAX_SIZE} bytes")));
        }
        // Decoding is lossy. An invalid byte does no harm in a comment, and `check_name` refuses it in a name.
        let (text, ..) = encoding_rs::UTF_8.decode(content);
        if text.contains('\0') {
            return Err(SettingsError::new("found a zero byte, expected text in UTF-8"));
        }
        // A pasted name may have combining accents, and would then not match the same name typed in code.
        let text: String = text.nfc().collect();
        match self {
            Self::Toml => Ok(Document { settings: toml::parse(&text)?, ..Document::default() }),
            Self::Yaml => yaml::parse(&text, below),
            Self::Properties => properties::parse(&text, below),
        }
    }
}

/// Turns a parser's message, which may quote any part of the input, into an error of one short line.
pub(super) fn parser_error(message: &str) -> SettingsError {
    SettingsError::new(message[..message.floor_char_boundary(1_000)].replace(char::is_control, " "))
}

/// Refuses a name that was not valid UTF-8, since it could never match a name in code.
pub(super) fn check_name(name: &str) -> Result<&str, SettingsError> {
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err(SettingsError::new(format_args!("the name {} is not in UTF-8", Quoted(name))));
    }
    Ok(name)
}

/// Displays text from a file in a message: in backticks, with control characters escaped, and cut at 200 bytes.
pub(super) struct Quoted<'a>(pub(super) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.0[..self.0.floor_char_boundary(200)];
        f.write_str("`")?;
        for character in shown.chars() {
            match character {
                '"' | '\'' | '\\' => write!(f, "{character}")?,
                _ => write!(f, "{}", character.escape_debug())?,
            }
        }
        f.write_str(if shown.len() < self.0.len() { "...`" } else { "`" })
    }
}
