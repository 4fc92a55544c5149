//! From the bytes of a file or node to [`Settings`].

use std::fmt;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use super::properties::{self, PoolKeys};
use super::{toml, yaml};
use crate::settings::{Ignored, Settings, SettingsError};

/// The most bytes that a file or node may hold: 1 MiB.
pub const MAX_SIZE: usize = 1 << 20;

/// How settings are written down.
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

/// What a file or node says.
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
    /// Whether this sets everything that `other` does, to whatever value.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.pool_keys.has_all_of(&other.pool_keys)
            && other.settings.iter().all(|(scope, setting, _)| self.settings.get(scope.clone(), setting).is_some())
    }
}

impl Format {
    /// The format that a file's extension names.
    ///
    /// # Errors
    ///
    /// If the extension is not `toml`, `properties`, `yaml` or `yml`, in any case.
    pub fn of(path: impl AsRef<Path>) -> Result<Self, SettingsError> {
        match path.as_ref().extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Ok(Self::Toml),
            Some("properties") => Ok(Self::Properties),
            Some("yaml" | "yml") => Ok(Self::Yaml),
            _ => Err(SettingsError::new("expected a file name that ends in .toml, .properties, .yaml or .yml")),
        }
    }

    /// Reads and validates a whole document, in UTF-8 or in the encoding that its byte-order mark names.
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
    /// On the first bad key or value, with its line, or if there are more than [`MAX_SIZE`] bytes.
    pub fn parse(self, content: impl AsRef<[u8]>) -> Result<Document, SettingsError> {
        self.parse_over(content.as_ref(), &PoolKeys::default())
    }

    /// The same, for a document whose keys act together with those of the documents below it.
    pub(super) fn parse_over(self, content: &[u8], below: &PoolKeys) -> Result<Document, SettingsError> {
        if content.len() > MAX_SIZE {
            return Err(SettingsError::new(format_args!("too large, expected at most {MAX_SIZE} bytes")));
        }
        // A bad byte does no harm in a comment, and `check_name` refuses it in a name.
        let (text, ..) = encoding_rs::UTF_8.decode(content);
        if text.contains('\0') {
            return Err(SettingsError::new("found a zero byte, expected text in UTF-8"));
        }
        // A name pasted with its accents apart would not match the one typed in code.
        let text: String = text.nfc().collect();
        match self {
            Self::Toml => Ok(Document { settings: toml::parse(&text)?, ..Document::default() }),
            Self::Yaml => yaml::parse(&text, below),
            Self::Properties => properties::parse(&text, below),
        }
    }
}

/// A parser's message, which may quote any amount of anything, as one short line.
pub(super) fn from_parser(message: &str) -> SettingsError {
    SettingsError::new(message[..message.floor_char_boundary(1_000)].replace(char::is_control, " "))
}

/// Refuses a name that could never match the one in code.
pub(super) fn check_name(name: &str) -> Result<&str, SettingsError> {
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err(SettingsError::new(format_args!("the name {} is not in UTF-8", Quoted(name))));
    }
    Ok(name)
}

/// Text from a file as a message shows it: on one line, with no control characters, and not too long.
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
