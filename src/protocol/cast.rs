//! Recognises a type in generic code, with no allocation.

use std::any::Any;

/// Returns `value` as a `T` if that is its type, or else unchanged in `Err`.
#[inline]
pub(crate) fn cast<T: 'static, V: 'static>(value: V) -> Result<T, V> {
    let mut slot = Some(value);
    let cast = (&mut slot as &mut dyn Any).downcast_mut::<Option<T>>().and_then(Option::take);
    cast.ok_or_else(|| slot.expect("only a `T` is taken"))
}
