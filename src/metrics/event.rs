use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{CircuitState, Opening};
use crate::outcome::{Action, Outcome};
use crate::settings::{SettingChange, SettingsError};

/// Something that happened in a registry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A call ended.
    #[non_exhaustive]
    Outcome {
        /// The command's name.
        command: Arc<str>,
        /// How the call ended.
        outcome: Outcome,
        /// How long the call took, up to the response's head.
        latency: Duration,
    },
    /// A layer acted on a call, for example with a retry or a fallback.
    #[non_exhaustive]
    Action {
        /// The command's name.
        command: Arc<str>,
        /// What the layer did.
        action: Action,
    },
    /// A change was added to the timeline, such as a circuit that opened or a new setting.
    Change(Arc<Change>),
    /// This subscriber fell behind, and this many events were dropped for it.
    Lagged(u64),
}

/// An entry in a registry's timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The change's position in the timeline, starting at 1. Changes are delivered in this order.
    pub sequence: u64,
    /// When it happened, by the wall clock.
    pub at: SystemTime,
    /// What changed.
    pub kind: ChangeKind,
}

/// What a [`Change`] changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// A circuit moved to another state.
    #[non_exhaustive]
    Circuit {
        /// The command's name.
        command: Arc<str>,
        /// The state before.
        from: CircuitState,
        /// The state now.
        to: CircuitState,
        /// Why the circuit opened. `None` if it did not open, or was forced open.
        opening: Option<Opening>,
    },
    /// A source changed a setting.
    Setting(SettingChange),
    /// An update was refused, and the last good settings stay in force.
    SettingsRefused(SettingsError),
    /// The store through which processes share their quotas has stopped answering, or is back.
    #[non_exhaustive]
    SharedQuota {
        /// The command whose call noticed the change.
        command: Arc<str>,
        /// The error that began the outage, or `None` if the store is back.
        error: Option<Arc<str>>,
    },
}

impl Change {
    pub(super) fn log(&self) {
        use CircuitState::{HalfOpen, Open};
        match &self.kind {
            ChangeKind::Circuit { command, from, to, opening } => {
                let reason = opening.as_ref().map(|opening| opening.rule.to_string());
                let error = opening.as_ref().and_then(|opening| opening.latest_error.as_ref());
                let (error, caused_by) =
                    (error.map(|error| &*error.text), error.and_then(|error| error.caused_by.as_deref()));
                match (from, to) {
                    // A circuit alternates between these two states throughout an outage, so do not warn each time.
                    (Open | HalfOpen, Open | HalfOpen) => {
                        tracing::debug!(?command, %from, %to, reason, error, caused_by, "circuit changed");
                    }
                    _ if to.is_open() => {
                        tracing::warn!(?command, %from, %to, reason, error, caused_by, "circuit opened");
                    }
                    _ => tracing::info!(?command, %from, %to, "circuit closed"),
                }
            }
            ChangeKind::Setting(SettingChange {
                source,
                scope,
                setting,
                new: Some(new),
                no_effect: Some(reason),
                ..
            }) => {
                reason.log(source, scope, *setting, new);
            }
            ChangeKind::Setting(change @ SettingChange { source, scope, setting, .. }) => {
                let [old, new] = change.describe_values().map(|value| value.unwrap_or_else(|| "unset".into()));
                tracing::info!(?source, %scope, %setting, %old, %new, "setting changed");
            }
            ChangeKind::SharedQuota { command, error: Some(error) } => {
                tracing::warn!(?command, ?error, "Redis is away; this process keeps to its last share of each quota");
            }
            ChangeKind::SharedQuota { command, error: None } => {
                tracing::info!(?command, "Redis is back; quotas are shared again");
            }
            ChangeKind::SettingsRefused(error) => {
                tracing::error!(error = ?error.to_string(), "settings refused; keeping the last good ones");
            }
        }
    }
}
