//! The crate's errors.

mod call;
mod original;
mod settings;

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use tower::BoxError;

pub use self::call::CallError;
pub use self::original::InnerError;
pub(crate) use self::original::{Original, into_boxed};
pub use self::settings::SettingsError;

/// The reason for an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The service failed, or panicked on a pool.
    Failure,
    /// The request was at fault, as the command's classifier judged it.
    BadRequest,
    /// The service did not answer in time.
    Timeout,
    /// A semaphore or an adaptive limit had no room.
    SemaphoreFull,
    /// A thread pool had no room.
    PoolFull,
    /// A rate limit had no room.
    RateLimited,
    /// The circuit was open, so the service was not called. This is also the kind when no replica is available, and
    /// when a key's layers could not be [built](crate::Registry::try_build).
    CircuitOpen,
    /// The service asked for the fallback, and none answered.
    FallbackRequested,
}

impl ErrorKind {
    /// Whether a limit or a circuit turned the call away before it reached the service.
    pub(crate) fn is_rejection(self) -> bool {
        matches!(self, Self::SemaphoreFull | Self::PoolFull | Self::RateLimited | Self::CircuitOpen)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Failure => "failed",
            Self::BadRequest => "bad request",
            Self::Timeout => "timed out",
            Self::SemaphoreFull => "too many calls in flight",
            Self::PoolFull => "thread pool is full",
            Self::RateLimited => "rate limit reached",
            Self::CircuitOpen => "circuit is open",
            Self::FallbackRequested => "fallback requested",
        })
    }
}

/// A command's name. Its address is the command's identity, so equal names in two registries differ.
#[derive(Debug)]
pub(crate) struct Name(pub(crate) Arc<str>);

/// The error that every layer returns, whatever the order of the layers.
///
/// ```
/// # use tower_hystrix::{Error, ErrorKind};
/// fn explain(error: &Error) -> String {
///     match error.kind() {
///         ErrorKind::CircuitOpen => format!("try again in {:?}", error.retry_after()),
///         _ => match error.downcast_ref::<std::io::Error>() {
///             Some(io) => format!("{} broke: {io}", error.command()),
///             None => error.to_string(),
///         },
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    command: Arc<Name>,
    /// In nanoseconds, or zero if unknown. An integer keeps a rejection small and free of allocations.
    retry_after: u64,
    causes: Option<Arc<Causes>>,
}

enum Causes {
    Source(BoxError),
    Fallback { first: Option<Arc<Causes>>, fallback: BoxError },
}

impl Causes {
    fn source(&self) -> Option<&(dyn StdError + Send + Sync + 'static)> {
        match self {
            Self::Source(source) => Some(source.downcast_ref().map_or(&**source, Original::error)),
            Self::Fallback { first, .. } => first.as_deref()?.source(),
        }
    }

    /// Returns `None` if a clone of the error shares the source.
    fn source_mut(this: &mut Option<Arc<Self>>) -> Option<&mut BoxError> {
        match Arc::get_mut(this.as_mut()?)? {
            Self::Source(source) => Some(source),
            Self::Fallback { first, fallback } => {
                // If the fallback's error wraps the first error, it shares the source. Keep only its text.
                if first.as_ref().is_some_and(|first| Arc::strong_count(first) > 1) {
                    *fallback = fallback.to_string().into();
                }
                Self::source_mut(first)
            }
        }
    }
}

impl Error {
    #[inline]
    pub(crate) fn new(kind: ErrorKind, command: &Arc<Name>) -> Self {
        Self { kind, command: command.clone(), retry_after: 0, causes: None }
    }

    /// Sets the error's source.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.causes = Some(Arc::new(Causes::Source(source.into())));
        self
    }

    #[inline]
    pub(crate) fn with_retry_after(mut self, nanos: u64) -> Self {
        self.retry_after = nanos;
        self
    }

    /// Sets [`retry_after`](Self::retry_after). A retry waits for this long, and a server sends it to its caller.
    #[must_use]
    pub fn retry_in(self, wait: Duration) -> Self {
        self.with_retry_after(wait.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    /// Takes out the [`Original`] error that ended the call. A timeout's source is an earlier attempt, so it is left.
    fn take_original<E: 'static>(&mut self) -> Option<E> {
        if !matches!(self.kind, ErrorKind::Failure | ErrorKind::BadRequest | ErrorKind::FallbackRequested) {
            return None;
        }
        let source = Causes::source_mut(&mut self.causes)?;
        if let Some(other_command) = source.downcast_mut::<Self>() {
            return other_command.take_original();
        }
        source.downcast_ref::<Original>().filter(|original| original.value.is::<E>())?;
        let original = mem::replace(source, Box::new(fmt::Error)).downcast::<Original>().ok()?;
        original.value.downcast().ok().map(|error| *error)
    }

    pub(crate) fn set_fallback_error(&mut self, fallback: BoxError) {
        self.causes = Some(Arc::new(Causes::Fallback { first: self.causes.take(), fallback }));
    }

    #[inline]
    pub(crate) fn is_from(&self, command: &Arc<Name>) -> bool {
        Arc::ptr_eq(&self.command, command)
    }

    /// Whether `other` is a clone of this error.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.is_from(&other.command)
            && self.causes.as_ref().map(Arc::as_ptr) == other.causes.as_ref().map(Arc::as_ptr)
    }

    /// Whether the root cause is a rejection by a limit or a circuit, of this command or of a command inside it.
    pub(crate) fn is_rejection(&self) -> bool {
        let causes = std::iter::successors(Some(self as &dyn StdError), |&error| error.source());
        let kinds = causes.filter_map(<dyn StdError>::downcast_ref).map(Self::kind);
        // A timeout's source is an earlier attempt, which is not what ended the call.
        let kind = kinds.take_while(|kind| *kind != ErrorKind::Timeout).last();
        kind.is_some_and(ErrorKind::is_rejection)
    }

    /// Why the call gave no answer.
    #[inline]
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The name of the command that the call went through.
    #[must_use]
    pub fn command(&self) -> &str {
        &self.command.0
    }

    /// The time until a call can be admitted again, if that is known.
    #[must_use]
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after > 0).then(|| Duration::from_nanos(self.retry_after))
    }

    /// The first error of type `E` among the sources, such as the service's own.
    #[must_use]
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        std::iter::successors(self.source(), |&error| error.source()).find_map(|error| error.downcast_ref())
    }

    /// The fallback's error, if the fallback failed or was at its concurrency limit.
    #[must_use]
    pub fn fallback_error(&self) -> Option<&(dyn StdError + Send + Sync + 'static)> {
        match self.causes.as_deref()? {
            Causes::Source(_) => None,
            Causes::Fallback { fallback, .. } => Some(&**fallback),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.causes.as_deref()?.source()?)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.downcast_ref::<SettingsError>() {
            // The kind would mislead here. The cause names the command.
            Some(cause) if self.kind == ErrorKind::CircuitOpen => write!(f, "layers could not be built: {cause}"),
            _ => write!(f, "command {:?}: {}", self.command(), self.kind),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Error");
        fields.field("command", &self.command()).field("kind", &self.kind);
        if let Some(retry_after) = self.retry_after() {
            fields.field("retry_after", &retry_after);
        }
        if let Some(source) = self.source() {
            fields.field("source", &source);
        }
        if let Some(fallback) = self.fallback_error() {
            fields.field("fallback_error", &fallback);
        }
        fields.finish_non_exhaustive()
    }
}

/// An error that a service returns to ask for the fallback. It does not count against the command's health.
///
/// To treat any other error this way, have a classifier return
/// [`Verdict::FallbackRequested`](crate::Verdict::FallbackRequested).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UseFallback;

impl fmt::Display for UseFallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the service asked for its fallback")
    }
}

impl StdError for UseFallback {}

/// The source of an [`Error`] when the service panicked and the panic could not unwind into the caller, as on a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panicked(String);

impl Panicked {
    pub(crate) fn new(payload: &(dyn std::any::Any + Send)) -> Self {
        let message = payload.downcast_ref::<&str>().copied();
        let message = message.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        Self(message.unwrap_or("no message").to_owned())
    }

    /// The panic's message.
    #[must_use]
    pub fn message(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Panicked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the service panicked: {}", self.0)
    }
}

impl StdError for Panicked {}
