//! The core layers and what they count, one behaviour at a time.

#![cfg(feature = "testing")]

mod layers {
    mod counting;
    mod crossing;
    mod errors;
    mod fallback;
    mod logs;
    mod metrics;
    mod nesting;
    mod readiness;
    mod reasons;
    mod sizing;
    mod timeout;
}
