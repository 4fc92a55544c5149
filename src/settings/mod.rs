//! Operators' overrides: retune any layer or pool while it runs.
//!
//! ```
//! use std::time::Duration;
//! use tower_hystrix::settings::{Origin, Scope, Setting};
//! use tower_hystrix::{Registry, TimeoutLayer};
//!
//! let registry = Registry::new();
//! let users = registry.command("users");
//! let _layer = TimeoutLayer::new(&users, Duration::from_secs(1));
//!
//! let operator = registry.source("operator");
//! operator.set(Scope::command("users"), Setting::TimeoutDuration, Duration::from_millis(250))?;
//!
//! let timeout = users.setting(Setting::TimeoutDuration);
//! assert_eq!(timeout.value, Duration::from_millis(250).into());
//! assert_eq!(timeout.origin, Origin::Override("operator".into()));
//! # Ok::<_, tower_hystrix::settings::SettingsError>(())
//! ```
//!
//! Precedence, highest first: an override for the command or pool, one for the command's group, the
//! argument in code, the configured default, the built-in default. Among sources, the one created later
//! wins. An update is validated whole and applied whole, and keeps all state.
//!
//! [`Registry::settings_report`](crate::Registry::settings_report) lists what is refused or has no effect.

mod builds;
mod names;
mod overrides;
mod report;
mod review;
mod setting;
mod stack;
mod table;
mod tuning;
mod value;

#[cfg(feature = "config")]
pub(crate) use self::names::variable_form;
pub use self::overrides::{Scope, Settings};
pub use self::report::{Ignored, NoEffect, Reason, Refusal, SettingsReport};
pub(crate) use self::review::{Review, Subject};
pub use self::stack::SettingChange;
pub(crate) use self::stack::{Levels, Stack};
pub use self::table::Setting;
pub(crate) use self::tuning::{Arg, Tuning};
pub use self::tuning::{InForce, Origin};
pub use self::value::{Value, ValueKind};
pub use crate::command::registry::Source;
pub use crate::error::SettingsError;
