//! The request collapser.

mod batching;
mod replies;
mod scopes;

use std::time::Duration;

use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Collapser, Command, Registry};

type Pairs = Vec<(u32, u32)>;
type Backend = Mock<Vec<u32>, Pairs>;

const WINDOW: Duration = Duration::from_millis(10);
const WORK: Duration = Duration::from_millis(100);

/// Each key with its value, which is ten times the key, last key first.
fn pairs(keys: &[u32]) -> Pairs {
    keys.iter().rev().map(|&key| (key, key * 10)).collect()
}

fn backend() -> Backend {
    Mock::from_fn(|keys: &Vec<u32>| Reply::ok(pairs(keys)).after(WORK))
}

fn global() -> (Command, Backend, Collapser<u32, u32>) {
    let (users, backend) = (Registry::new().command("users"), backend());
    let collapser = Collapser::new(&users, backend.clone()).global();
    (users, backend, collapser)
}
