//! Settings from a watched file, in TOML, YAML or Hystrix's own properties, and from the environment.
//!
//! ```
//! use tower_hystrix::{CircuitState, Registry};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("settings.toml");
//! std::fs::write(&path, "[command.users]\nbreaker.force_open = true\n")?;
//!
//! let registry = Registry::new();
//! registry.watch_file(&path)?;
//! assert_eq!(registry.command("users").circuit().state(), CircuitState::ForcedOpen);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! **Defaults.** The file's extension decides its [`Format`]. An edit is applied within half a second, or after a
//! second if the file may be half written. A file may hold at most [`MAX_SIZE`] bytes.
//!
//! **Reports.** Each changed value is reported as a [`ChangeKind::Setting`](crate::metrics::ChangeKind::Setting). A
//! bad or missing file changes nothing, and is reported as a
//! [`ChangeKind::SettingsRefused`](crate::metrics::ChangeKind::SettingsRefused). A key or value that has no effect is
//! logged once. [`Registry::settings_report`](crate::Registry::settings_report) lists these problems until they are
//! fixed.

mod dotted;
mod environment;
mod file;
mod format;
mod pair;
mod properties;
mod reloader;
mod schema;
mod text;
mod toml;
mod yaml;

pub use self::format::{Document, Format, MAX_SIZE};
pub use self::reloader::Watch;
#[cfg(feature = "zookeeper")]
pub(crate) use self::{
    pair::Pair,
    reloader::{Content, NO_EFFECT_CHECK_PERIOD, RawContent, Reloader},
};
pub use crate::settings::Ignored;
