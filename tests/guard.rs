//! Futures through a `Guard`, on paused time.

#![cfg(feature = "testing")]

mod guard {
    mod calls;
    mod errors;
    mod lifetimes;
    mod nesting;
    mod own_layer;
}
