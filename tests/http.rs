//! HTTP commands on real servers and clients, over HTTP/1 and HTTP/2, with a new connection for each request.
#![cfg(all(feature = "axum", feature = "testing"))]

mod http {
    mod bodies;
    mod caching;
    mod callers;
    mod clients;
    mod keys;
    mod mounting;
    mod orders;
    mod privacy;
    mod routes;
    mod settle;
    mod sharing;
    mod site;
    mod stacks;
    mod stalls;
    mod writes;
}
