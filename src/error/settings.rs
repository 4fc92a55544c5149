use std::fmt;

/// Why settings or a layer's argument were refused. The message names the place, the setting and what was expected.
#[derive(Clone, PartialEq, Eq)]
pub struct SettingsError(String);

impl SettingsError {
    /// An error with this message, for a source of your own to report.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    /// Puts the place where the error was found in front of the message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Prints the plain message, because `main` uses `Debug` to print an error that it returns.
impl fmt::Debug for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SettingsError {}
