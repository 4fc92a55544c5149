//! Lets an operator change the settings of any layer or pool while the program runs.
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
//! A setting takes the first of these values that exists:
//!
//! 1. An override for the command or pool.
//! 2. An override for the command's group.
//! 3. The argument in code.
//! 4. The default that a source gives.
//! 5. The built-in default.
//!
//! Where two sources give a value at the same level, the source that was created later wins. An update is either
//! applied whole or refused whole, and it resets no state, such as a circuit or its counts.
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
pub(crate) use self::review::{Review, Target};
pub use self::stack::SettingChange;
pub(crate) use self::stack::{Levels, Stack};
pub use self::table::Setting;
pub(crate) use self::tuning::{Arg, Tuning};
pub use self::tuning::{InForce, Origin};
pub use self::value::{Value, ValueKind};
pub use crate::command::registry::Source;
pub use crate::error::SettingsError;
