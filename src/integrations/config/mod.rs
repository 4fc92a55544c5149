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
//! **Defaults.** The extension names the [`Format`]. An edit applies within half a second, or after a
//! second if the file may be half written. A file holds at most [`MAX_SIZE`] bytes.
//!
//! **Reports.** Each changed value is a [`ChangeKind::Setting`](crate::metrics::ChangeKind::Setting). A bad or
//! missing file is a [`ChangeKind::SettingsRefused`](crate::metrics::ChangeKind::SettingsRefused), and changes
//! nothing. A key or a value that has no effect is logged once.
//! [`Registry::settings_report`](crate::Registry::settings_report) lists all of these for as long as they last.

mod dotted;
mod environment;
mod feed;
mod file;
mod format;
mod pair;
mod properties;
mod schema;
mod text;
mod toml;
mod writer;
mod yaml;

pub use self::feed::Watch;
pub use self::format::{Document, Format, MAX_SIZE};
#[cfg(feature = "zookeeper")]
pub(crate) use self::{
    feed::{Content, Feed, REVIEW_PERIOD, Raw},
    pair::Pair,
};
pub use crate::settings::Ignored;
