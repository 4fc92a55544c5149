//! HTTP commands on real servers and clients, over HTTP/1 and HTTP/2, with a new connection for each request.

mod bodies;
mod caching;
mod callers;
mod clients;
mod keys;
mod mounting;
mod orders;
mod privacy;
mod replay;
mod routes;
mod sharing;
mod stalls;
mod writes;
