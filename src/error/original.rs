//! Carries an error through the layers so that classifiers can read it and its caller can have it back by value.

use std::any::{Any, type_name};
use std::error::Error as StdError;
use std::fmt;
use std::ops::DerefMut;

use tower::BoxError;

type DynError = dyn StdError + Send + Sync + 'static;

/// An error that a guarded future can return.
///
/// That is any [`std::error::Error`] that is `Send + Sync + 'static`, `anyhow::Error`, `eyre::Report`, a `BoxError`, or
/// a string. `Kind` only keeps the impls for these types from overlapping, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "a guard cannot judge the error `{Self}`",
    note = "it must be a `std::error::Error + Send + Sync + 'static`, an `anyhow::Error`, a `BoxError` or a string",
    note = "convert it with `map_err` inside the future"
)]
pub trait InnerError<Kind>: Send + Sync + Sized + 'static {
    #[doc(hidden)]
    fn carry(self) -> BoxError;
}

#[derive(Debug)]
pub enum Std {}

#[derive(Debug)]
pub enum Dynamic {}

#[derive(Debug)]
pub enum Text {}

#[diagnostic::do_not_recommend]
impl<E: StdError + Send + Sync + 'static> InnerError<Std> for E {
    fn carry(self) -> BoxError {
        Original::boxed(self, View::Borrowed(|value| downcast::<E>(value)))
    }
}

// The bound is `DerefMut` to exclude `Arc<dyn Error>`, which is an error itself and would match two impls.
#[diagnostic::do_not_recommend]
impl<E: DerefMut<Target = DynError> + Send + Sync + 'static> InnerError<Dynamic> for E {
    fn carry(self) -> BoxError {
        Original::boxed(self, View::Borrowed(|value| &**downcast::<E>(value)))
    }
}

#[diagnostic::do_not_recommend]
impl InnerError<Text> for String {
    fn carry(self) -> BoxError {
        let copy = self.as_str().into();
        Original::boxed(self, View::Copied(copy))
    }
}

#[diagnostic::do_not_recommend]
impl InnerError<Text> for &'static str {
    fn carry(self) -> BoxError {
        Original::boxed(self, View::Copied(self.into()))
    }
}

fn downcast<E: 'static>(value: &dyn Any) -> &E {
    value.downcast_ref().expect("a view is made for the type of its value")
}

enum View {
    Borrowed(fn(&dyn Any) -> &DynError),
    Copied(BoxError),
}

/// Stores an error as an `Any`, with a way to read it as an error. A boxed error could not be turned back into an
/// `Any`.
pub(crate) struct Original {
    pub(super) value: Box<dyn Any + Send + Sync>,
    pub(crate) type_name: &'static str,
    view: View,
}

impl Original {
    fn boxed<E: Send + Sync + 'static>(value: E, view: View) -> BoxError {
        Box::new(Self { value: Box::new(value), type_name: type_name::<E>(), view })
    }

    pub(crate) fn error(&self) -> &DynError {
        match &self.view {
            View::Borrowed(view) => view(&*self.value),
            View::Copied(copy) => &**copy,
        }
    }
}

/// Boxes a service's error. anyhow's own conversion would hide the type of the error inside from every downcast.
pub(crate) fn into_boxed<E: Into<BoxError> + 'static>(error: E) -> BoxError {
    let mut slot = Some(error);
    match (&mut slot as &mut dyn Any).downcast_mut::<Option<anyhow::Error>>().and_then(Option::take) {
        Some(error) => error.carry(),
        None => slot.expect("only anyhow's error is taken").into(),
    }
}

impl StdError for Original {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.error())
    }
}

impl fmt::Display for Original {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.error(), f)
    }
}

impl fmt::Debug for Original {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.error(), f)
    }
}
