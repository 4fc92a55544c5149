//! gRPC commands on real tonic servers and channels.

mod caching;
mod callers;
mod deadlines;
mod declared;
mod methods;
mod mounting;
mod peer;
mod proxies;
mod statuses;
