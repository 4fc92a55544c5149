//! Helpers that several test binaries share.
#![allow(dead_code, unused_imports, unused_macros, reason = "each binary uses its own part")]

pub mod grpc_servers;
pub mod grpc_service;
pub mod http_server;
pub mod log;
pub mod orders;
pub mod process;
pub mod prometheus;
pub mod stack;
pub mod users;
pub mod wait;
