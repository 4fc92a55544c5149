//! A Redis on loopback that saves nothing, and is killed when dropped.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use redis::aio::ConnectionManager;
use redis::{Client, FromRedisValue};

pub struct Server {
    pub url: String,
    port: u16,
    process: Option<Child>,
}

impl Server {
    pub fn new() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { url: format!("redis://127.0.0.1:{port}"), port, process: None };
        server.start();
        server
    }

    /// Returns once it answers.
    pub fn start(&mut self) {
        let program = std::env::var("REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &self.port.to_string()]).stdout(Stdio::null());
        let process = self.process.insert(command.spawn().expect("redis-server is installed"));
        for _ in 0..3_000 {
            assert!(process.try_wait().unwrap().is_none(), "Redis ended at its start");
            if Client::open(&*self.url).unwrap().get_connection().is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("Redis did not start");
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// `STOP` leaves the connections open and unanswered, until `CONT`.
    pub fn signal(&self, signal: &str) {
        let id = self.process.as_ref().unwrap().id();
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {id}")]).status().unwrap().success());
    }

    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut Client::open(&*self.url).unwrap()).unwrap()
    }

    /// How often the script has run since the server started.
    pub fn round_trips(&self) -> usize {
        let stats: String = self.query(&["INFO", "commandstats"]);
        stats
            .split_once("cmdstat_evalsha:calls=")
            .map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub async fn connect(url: &str) -> ConnectionManager {
    Client::open(url).unwrap().get_connection_manager().await.unwrap()
}
