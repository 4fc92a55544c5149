//! What a limit for each client address adds to a request of a real axum server, as callgrind counts it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::routing::get;
use tower::layer::util::Identity;
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_hystrix::{RateLimitLayer, Registry};

const REQUESTS: u64 = 5_000;
const LIMIT: u32 = 1_000_000;

pub fn run() {
    println!("\n{:<52} {:>9} {:>9}", "instructions for a request", "all", "added");
    // The difference between two runs leaves out the start and the end.
    let each = |layer| (count(layer, 1_000 + REQUESTS) - count(layer, 1_000)) / REQUESTS;
    let bare = each("a layer that does nothing");
    println!("  {:<50} {bare:>9}", "a layer that does nothing");
    for layer in ["tower_governor", "RateLimitLayer", "RateLimitLayer, switched off"] {
        let all = each(layer);
        println!("  {layer:<50} {all:>9} {:>9}", all.cast_signed() - bare.cast_signed());
    }
}

fn count(layer: &str, requests: u64) -> u64 {
    let output = tempfile::NamedTempFile::new().expect("a file");
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--tool=callgrind", &format!("--callgrind-out-file={}", output.path().display())]);
    valgrind.arg(env::current_exe().expect("a path")).env("SERVE", layer).stdout(Stdio::piped());
    let mut server = valgrind.spawn().expect("valgrind is installed");
    let mut address = String::new();
    BufReader::new(server.stdout.take().expect("a pipe")).read_line(&mut address).expect("an address");

    let mut client = TcpStream::connect(address.trim()).expect("a connection");
    let mut response = [0; 256];
    for _ in 0..requests {
        client.write_all(b"GET / HTTP/1.1\r\nhost: bench\r\n\r\n").expect("a request");
        let length = client.read(&mut response).expect("a response");
        assert!(response.starts_with(b"HTTP/1.1 200") && response[..length].ends_with(b"hello"));
        // A request that came before the server was back to waiting would save it a turn of its loop.
        std::thread::sleep(Duration::from_micros(500));
    }
    client.write_all(b"GET /exit HTTP/1.1\r\nhost: bench\r\n\r\n").expect("a request");
    assert!(server.wait().expect("an exit").success());
    let profile = fs::read_to_string(output.path()).expect("a profile");
    profile.lines().find_map(|line| line.strip_prefix("summary: ")?.parse().ok()).expect("a total")
}

/// Is the server and returns true, if this process was started as one.
pub fn serve() -> bool {
    let Ok(layer) = env::var("SERVE") else { return false };
    let registry = Registry::new();
    let limit = RateLimitLayer::new(&registry.http_server("api"), LIMIT as usize, Duration::from_secs(1))
        .per_key(|request: &Request| Some(request.extensions().get::<ConnectInfo<SocketAddr>>()?.ip()));
    let hello = get(async || "hello");
    let route = match &*layer {
        "tower_governor" => {
            let config = GovernorConfigBuilder::default().per_nanosecond(1_000).burst_size(LIMIT).finish();
            hello.layer(GovernorLayer::new(config.expect("a rate")))
        }
        "RateLimitLayer" => hello.layer(limit),
        "RateLimitLayer, switched off" => {
            use tower_hystrix::settings::{Scope, Setting};
            registry.source("bench").set(Scope::Defaults, Setting::RateLimitEnabled, false).expect("a flag");
            hello.layer(limit)
        }
        _ => hello.layer(Identity::new()),
    };
    let app = Router::new().route("/", route).route("/exit", get(async || -> () { std::process::exit(0) }));
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port");
        println!("{}", listener.local_addr().expect("an address"));
        axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await.expect("a server");
    });
    true
}
