//! What a protocol needs of a command: its name, and the user's classifiers and other hooks.

use std::any::{Any, TypeId, type_name};
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use tower::BoxError;

use super::warnings::Warnings;
use crate::error::{Error, ErrorKind, Name, Original, SettingsError, UseFallback, into_boxed};
use crate::metrics::causes;
use crate::outcome::Verdict;

/// The user's closures, found by their type and read with no lock.
#[derive(Default)]
pub(crate) struct Hooks {
    any: AtomicBool,
    hooks: ArcSwap<Vec<(TypeId, Arc<dyn Any + Send + Sync>)>>,
}

impl Hooks {
    /// Adds a hook, or replaces the hook that was added with the same `Key`.
    pub(crate) fn set<Key: ?Sized + 'static>(&self, hook: impl Any + Send + Sync) {
        let entry = (TypeId::of::<Key>(), Arc::new(hook) as Arc<dyn Any + Send + Sync>);
        self.hooks.rcu(|hooks| {
            let mut hooks = Vec::clone(hooks);
            match hooks.iter_mut().find(|(key, _)| *key == entry.0) {
                Some(replaced) => replaced.clone_from(&entry),
                None => hooks.push(entry.clone()),
            }
            hooks
        });
        self.any.store(true, Ordering::Release);
    }

    /// Adds the hooks of `other`, except where this has a hook with the same key.
    #[cfg(feature = "balance")]
    fn inherit(&self, other: &Self) {
        let inherited = other.hooks.load();
        self.hooks.rcu(|own| {
            let missing = inherited.iter().filter(|(key, _)| own.iter().all(|(own, _)| own != key));
            own.iter().chain(missing).cloned().collect::<Vec<_>>()
        });
        self.any.fetch_or(!inherited.is_empty(), Ordering::Release);
    }

    /// The first answer from a hook of type `H`.
    #[inline]
    pub(crate) fn ask<H: 'static, R>(&self, ask: impl Fn(&H) -> Option<R>) -> Option<R> {
        if self.any.load(Ordering::Acquire) { self.search(ask) } else { None }
    }

    #[inline(never)]
    fn search<H: 'static, R>(&self, ask: impl Fn(&H) -> Option<R>) -> Option<R> {
        self.hooks.load().iter().filter_map(|(_, hook)| hook.downcast_ref()).find_map(ask)
    }
}

type DynError = dyn StdError + 'static;

type ClassifyError = Box<dyn Fn(&DynError) -> Option<Verdict> + Send + Sync>;

struct ErrorClassifier {
    /// Whether the error has the type that `classify` takes.
    matches: fn(&DynError) -> bool,
    classify: ClassifyError,
}

pub struct Rules {
    name: Arc<Name>,
    /// These hooks run for every answer. They are separate so that a success does not search the hooks for errors.
    pub(crate) answers: Hooks,
    pub(crate) errors: Hooks,
    warnings: Warnings,
}

impl Rules {
    pub(crate) fn new(name: Arc<str>) -> Self {
        Self {
            name: Arc::new(Name(name)),
            answers: Hooks::default(),
            errors: Hooks::default(),
            warnings: Warnings::default(),
        }
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.name.0
    }

    /// Copies another command's hooks, but keeps those that this command was given itself.
    #[cfg(feature = "balance")]
    pub(crate) fn inherit(&self, other: &Self) {
        self.answers.inherit(&other.answers);
        self.errors.inherit(&other.errors);
    }

    /// The error of a call whose layers could not be built.
    ///
    /// It is a rejection, so that the commands around it run their fallbacks and do not count it against their health.
    pub(crate) fn build_error(&self, cause: SettingsError) -> Error {
        self.error(ErrorKind::CircuitOpen).with_source(cause)
    }

    #[inline]
    pub(crate) fn error(&self, kind: ErrorKind) -> Error {
        Error::new(kind, &self.name)
    }

    #[inline]
    pub(crate) fn owns(&self, error: &Error) -> bool {
        error.is_from(&self.name)
    }

    pub(crate) fn classify_errors<Key: ?Sized + 'static>(
        &self,
        matches: fn(&DynError) -> bool,
        classify: impl Fn(&DynError) -> Option<Verdict> + Send + Sync + 'static,
    ) {
        self.errors.set::<Key>(ErrorClassifier { matches, classify: Box::new(classify) });
        self.warnings.note_classifier();
    }

    /// Wraps an inner error in this command's `Error`. An `Error` of this command passes unchanged, even if boxed.
    ///
    /// `default` gives the kind of an error for which no classifier has a verdict.
    #[inline(never)]
    pub(crate) fn adopt_error<E: Into<BoxError> + 'static>(
        &self,
        error: E,
        default: fn(&DynError) -> ErrorKind,
    ) -> Error {
        let mut slot = Some(error);
        let unboxed = (&mut slot as &mut dyn Any).downcast_mut::<Option<Error>>();
        match unboxed.and_then(|error| error.take_if(|error| self.owns(error))) {
            Some(own) => own,
            None => self.adopt_boxed(into_boxed(slot.expect("only an own error is taken")), type_name::<E>(), default),
        }
    }

    fn adopt_boxed(&self, error: BoxError, type_name: &'static str, default: fn(&DynError) -> ErrorKind) -> Error {
        if let Some(own) = error.downcast_ref().filter(|error| self.owns(error)) {
            return own.clone();
        }
        let classified = self.classify(&*error);
        let type_name = error.downcast_ref::<Original>().map_or(type_name, |original| original.type_name);
        let error = self.error(classified.unwrap_or_else(|| default(&*error))).with_source(error);
        // If the root cause is another command's timeout or rejection, there is nothing for a classifier to match.
        let chain = std::iter::successors(error.source(), |&error| error.source());
        if !chain.last().is_some_and(<dyn StdError>::is::<Error>) {
            let matches = |classifier: &ErrorClassifier| error.source().filter(|&error| (classifier.matches)(error));
            let was_matched = classified.is_some() || self.errors.ask(matches).is_some();
            self.warnings.note_error(was_matched, self.name(), type_name);
        }
        error
    }

    /// The error's kind according to the user's classifiers, or else to the error's type.
    pub(crate) fn classify(&self, error: &DynError) -> Option<ErrorKind> {
        let error = error.downcast_ref::<Original>().map_or(error, |original| original.error());
        // A `UseFallback` inside another command's `Error` asked for that command's fallback, and not for ours.
        if causes(error).take_while(|cause| !cause.is::<Error>()).any(<dyn StdError>::is::<UseFallback>) {
            return Some(ErrorKind::FallbackRequested);
        }
        match self.errors.ask(|classifier: &ErrorClassifier| (classifier.classify)(error)) {
            Some(Verdict::Failure) => Some(ErrorKind::Failure),
            Some(Verdict::Success | Verdict::BadRequest) => Some(ErrorKind::BadRequest),
            Some(Verdict::FallbackRequested) => Some(ErrorKind::FallbackRequested),
            None => {
                #[cfg(feature = "reqwest")]
                if let Some(outcome) = crate::integrations::http::plain::judge_error(error) {
                    return outcome.error_kind();
                }
                error.downcast_ref().map(Error::kind).filter(|kind| *kind == ErrorKind::BadRequest)
            }
        }
    }

    pub(super) fn warn_of_unseen_status(&self, type_name: &str) {
        self.warnings.note_unseen_status(self.name(), type_name);
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules").field("name", self.name()).finish_non_exhaustive()
    }
}
