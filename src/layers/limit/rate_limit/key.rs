//! The key that chooses which quota a call spends.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use smallvec::SmallVec;

/// Names one quota of a [limit for each key](super::RateLimitLayer::per_key).
///
/// A key is made from text, bytes, a whole number, an `IpAddr` or an HTTP header's value. Unlike the output of `Hash`,
/// its bytes are the same in every process and release. A limit keeps only a hash of the bytes, and `Debug` hides them.
#[derive(Clone)]
pub struct Key(SmallVec<[u8; 48]>);

impl Key {
    /// The key of a call that has none.
    #[inline]
    fn none() -> Self {
        Self(SmallVec::new())
    }

    /// The first byte is the kind, so that text from a caller can never equal the key of an address or a number.
    #[inline]
    fn new(kind: u8, bytes: &[u8]) -> Self {
        let mut key = SmallVec::with_capacity(1 + bytes.len());
        key.push(kind);
        key.extend_from_slice(bytes);
        Self(key)
    }

    /// Empty for a call that has no key.
    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

macro_rules! keys {
    ($($source:ty),* => |$value:ident| $key:expr) => {$(
        impl From<$source> for Key {
            #[inline]
            fn from($value: $source) -> Self {
                $key
            }
        }
    )*};
}

keys!(&[u8] => |bytes| Self::new(b't', bytes));
keys!(Vec<u8> => |bytes| bytes.as_slice().into());
keys!(&str, &String, String, Arc<str> => |text| text.as_bytes().into());
keys!(i128 => |number| Self::new(b'n', &number.to_be_bytes()));
keys!(u8, u16, u32, u64, i8, i16, i32, i64 => |number| i128::from(number).into());
keys!(u128 => |number| number.cast_signed().into());
keys!(usize => |number| (number as u64).into());

impl From<IpAddr> for Key {
    /// An IPv4 address has the same key when a dual-stack socket reports it as an IPv4-mapped IPv6 address.
    #[inline]
    fn from(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::new(b'a', &address.octets()),
            IpAddr::V6(address) => Self::new(b'a', &address.octets()),
        }
    }
}

/// The type parameter of a limit whose calls all spend one quota.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Unkeyed;

/// The type parameter of a limit whose closure gives each call its key.
#[derive(Clone)]
pub struct PerKey<F>(pub(super) F);

impl<F> fmt::Debug for PerKey<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerKey").finish_non_exhaustive()
    }
}

pub trait KeyOf<Request> {
    fn key(&self, request: &Request) -> Key;
}

impl<Request> KeyOf<Request> for Unkeyed {
    #[inline]
    fn key(&self, _: &Request) -> Key {
        Key::none()
    }
}

impl<F: Fn(&Request) -> Option<K>, K: Into<Key>, Request> KeyOf<Request> for PerKey<F> {
    #[inline]
    fn key(&self, request: &Request) -> Key {
        (self.0)(request).map_or_else(Key::none, Into::into)
    }
}
