//! Real processes that share one quota. Each is this program again, told what to do through its environment.

use std::fmt::Write as _;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::redis_store::RedisStore;
use tower_hystrix::{RateLimitLayer, Registry};

use crate::server::{Server, connect};

pub const SECOND: u64 = 1_000_000;

/// Microseconds on the one clock that the processes share.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

pub struct Fleet {
    /// Calls a second, as is each process's demand.
    pub quota: u64,
    pub demands: [u64; 4],
    pub seconds: u64,
    /// The store's `max_wait` in milliseconds, where it is not the default.
    pub max_wait: Option<u64>,
}

/// A call that was admitted at some moment between these two, in microseconds from the start of the run.
#[derive(Clone, Copy)]
pub struct Call {
    pub made: u64,
    pub arrived: u64,
}

impl Fleet {
    /// Gives each process's calls. `arguments` must lead this program to [`work`]. `each_second` is given the second.
    pub fn run(
        &self,
        server: &mut Server,
        arguments: &[&str],
        each_second: impl Fn(&mut Server, u64),
    ) -> Vec<Vec<Call>> {
        let (folder, start) = (tempfile::tempdir().unwrap(), now() + SECOND);
        let workers = [0, 1, 2, 3].map(|index| {
            let output = folder.path().join(index.to_string());
            let numbers = [self.quota, self.demands[index], start, self.seconds, self.max_wait.unwrap_or(0)];
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(arguments).env("FLEET_URL", &server.url).env("FLEET_OUTPUT", &output);
            command.env("FLEET_PLAN", numbers.map(|number| number.to_string()).join(" "));
            (command.stdout(std::process::Stdio::null()).spawn().unwrap(), output)
        });
        for second in 0..self.seconds {
            std::thread::sleep(Duration::from_micros((start + second * SECOND).saturating_sub(now())));
            each_second(server, second);
        }
        let calls = workers.map(|(mut worker, output)| {
            assert!(worker.wait().unwrap().success());
            numbers(&fs::read_to_string(output).unwrap())
                .chunks(2)
                .map(|pair| Call { made: pair[0], arrived: pair[1] })
                .collect()
        });
        calls.into()
    }
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

/// Does a process's part and returns true, if this is one of a fleet.
pub fn work() -> bool {
    let Ok(plan) = env::var("FLEET_PLAN") else { return false };
    let [quota, demand, start, seconds, max_wait] = numbers(&plan)[..] else { panic!("a plan has five numbers") };
    let lines = Arc::new(Mutex::new(String::new()));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let store = RedisStore::new(connect(&env::var("FLEET_URL").unwrap()).await);
        let store = if max_wait > 0 { store.max_wait(Duration::from_millis(max_wait)) } else { store };
        let limit = RateLimitLayer::new(&Registry::new().command("mail"), quota as usize, Duration::from_secs(1));
        let lines = lines.clone();
        let service = limit.shared(store).layer(service_fn(move |made: u64| {
            std::future::ready(writeln!(lines.lock().unwrap(), "{} {}", made - start, now() - start))
        }));
        let mut offered = 0;
        while now() < start + seconds * SECOND {
            while offered < now().saturating_sub(start) * demand / SECOND {
                let service = service.clone();
                tokio::spawn(async move { service.oneshot(now()).await.is_ok() });
                offered += 1;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    });
    fs::write(env::var("FLEET_OUTPUT").unwrap(), &*lines.lock().unwrap()).unwrap();
    true
}

/// The most calls that were surely admitted within one second, wherever it starts.
pub fn busiest_second(calls: impl IntoIterator<Item = Call>) -> u64 {
    // A call is inside each second that ends after it arrived, and no later than a second after it was made.
    let calls = calls.into_iter().filter(|call| call.arrived < call.made + SECOND);
    let mut edges: Vec<(u64, i64)> = calls.flat_map(|call| [(call.arrived, 1), (call.made + SECOND, -1)]).collect();
    edges.sort_unstable();
    let counts = edges.iter().scan(0, |count, (_, step)| {
        *count += step;
        Some(*count)
    });
    counts.max().unwrap_or(0).cast_unsigned()
}
