//! A server that sheds what waited too long to be polled, and a client whose limit heeds a server that sheds.

mod client;
mod server;

use std::time::Duration;

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

type Request = http::Request<String>;
type Response = http::Response<String>;
