//! Settings from a file, in TOML or in Hystrix's own properties.

mod format;
mod properties;
mod schema;

pub use self::format::{Document, Format, Ignored, MAX_SIZE};
