//! gRPC commands on real tonic servers and channels.
#![cfg(all(feature = "tonic", feature = "testing"))]

#[path = "http/settle.rs"]
mod settle;
#[path = "http/stacks.rs"]
mod stacks;

mod grpc {
    mod caching;
    mod callers;
    mod deadlines;
    mod declared;
    mod methods;
    mod mounting;
    mod peer;
    mod proxies;
    mod puppet;
    mod statuses;
}
