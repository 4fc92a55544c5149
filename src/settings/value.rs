use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::runtime::clock;

/// The value of a [`Setting`](super::Setting).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// No value, for a setting that is optional.
    Off,
    /// A switch.
    Flag(bool),
    /// A whole number.
    Count(u64),
    /// A span of time.
    Duration(Duration),
    /// The name of something else, such as a pool.
    Name(Arc<str>),
}

impl Value {
    /// The value as the integer that a call reads. `Off` is zero.
    pub(super) fn to_word(&self) -> u64 {
        match self {
            Self::Off | Self::Name(_) => 0,
            Self::Flag(flag) => u64::from(*flag),
            Self::Count(count) => *count,
            Self::Duration(duration) => clock::nanos(*duration),
        }
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Count(count as u64)
    }
}

impl From<Duration> for Value {
    fn from(duration: Duration) -> Self {
        Self::Duration(duration)
    }
}

impl From<&str> for Value {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Count(count) => write!(f, "{count}"),
            Self::Duration(duration) => write!(f, "{duration:?}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}

/// The values that a [`Setting`](super::Setting) takes. Ranges include both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueKind {
    /// `true` or `false`.
    Flag,
    /// A whole number between this minimum and maximum.
    Count(u64, u64),
    /// A duration of at least this length.
    Duration(Duration),
    /// A name that is not empty.
    Name,
}

impl ValueKind {
    pub(super) fn accepts(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Flag, Value::Flag(_)) => true,
            (Self::Count(min, max), Value::Count(count)) => (min..=max).contains(count),
            (Self::Duration(min), Value::Duration(duration)) => *duration >= min,
            (Self::Name, Value::Name(name)) => !name.is_empty(),
            _ => false,
        }
    }
}

impl fmt::Display for ValueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("true or false"),
            Self::Count(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Duration(Duration::ZERO) => f.write_str("a duration"),
            Self::Duration(min) if min.as_nanos() == 1 => f.write_str("a duration above zero"),
            Self::Duration(min) => write!(f, "a duration of at least {min:?}"),
            Self::Name => f.write_str("a name"),
        }
    }
}
