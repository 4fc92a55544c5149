//! Not built yet.

/// Not built yet.
#[derive(Debug)]
pub enum KeyedLayer {}
