//! Settings from a watched file, in TOML or in Hystrix's own properties.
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
//! nothing. A key of Hystrix's that has no effect is logged once, and listed by [`Watch::ignored`].

mod feed;
mod file;
mod format;
mod properties;
mod schema;
mod writer;

pub use self::feed::Watch;
#[cfg(feature = "zookeeper")]
pub(crate) use self::feed::{Content, Feed};
pub use self::format::{Document, Format, Ignored, MAX_SIZE};
