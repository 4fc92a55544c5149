//! The instructions that each contender adds to a request, as callgrind counts them in a busy server's process.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::{env, fs, io, thread};

use tokio::net::TcpListener;

use crate::clients::{CONNECTIONS, Clients};
use crate::contenders::{LOADS, contenders};
use crate::harness;

const WARM_UP_CALLS_EACH: usize = 5;
const CALLS_EACH: usize = 40;

pub fn run() {
    for (row, (load, title)) in LOADS.into_iter().enumerate() {
        let section = format!("{title}: instructions");
        if !harness::is_wanted(&section) {
            continue;
        }
        println!("\n{section:<52} {:>9} {:>9}", "all", "added");
        let contenders = harness::runtime(harness::Load::A).block_on(async { contenders(load) });
        let counts: Vec<_> = (0..contenders.len()).map(|column| count(row, column)).collect();
        for ((name, _), all) in contenders.iter().zip(&counts) {
            // Any layer costs what axum takes to mount it, so the base is the layer that does nothing.
            println!("  {name:<50} {all:>9} {:>9}", all - counts[1]);
        }
    }
}

/// Leaves the profile in cargo's `target/tmp`, for `callgrind_annotate`.
fn count(row: usize, column: usize) -> i64 {
    let profile = format!("{}/callgrind.{:?}.{column}", env!("CARGO_TARGET_TMPDIR"), LOADS[row].0);
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--tool=callgrind", "--zero-before=*start_counting*"]);
    valgrind.arg(format!("--callgrind-out-file={profile}")).arg(env::current_exe().expect("a path"));
    valgrind.env("SERVE", format!("{row} {column}")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = valgrind.spawn().expect("valgrind is installed");
    let mut lines = BufReader::new(server.stdout.take().expect("a pipe")).lines();
    let mut next_line = || lines.next().expect("a line").expect("a line");

    harness::runtime(harness::Load::A).block_on(async {
        let mut clients = Clients::connect(LOADS[row].0, next_line().parse().expect("an address")).await;
        clients.call(WARM_UP_CALLS_EACH).await;
        server.stdin.as_ref().expect("a pipe").write_all(b"!").expect("a signal");
        next_line();
        clients.call(CALLS_EACH).await;
        assert!(server.wait().expect("an exit").success());
    });
    let profile = fs::read_to_string(profile).expect("a profile");
    let total: i64 = profile.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok()).expect("a total");
    total / i64::try_from(CONNECTIONS * CALLS_EACH).expect("a small count")
}

/// callgrind resets its counts when this is called.
#[inline(never)]
fn start_counting() {
    println!("counting");
}

/// Is the server and returns true, if this process was started as one. It counts from the first byte on its standard
/// input until that closes.
pub fn serve() -> bool {
    let Ok(cell) = env::var("SERVE") else { return false };
    let cell: Vec<usize> = cell.split(' ').map(|index| index.parse().expect("an index")).collect();
    thread::spawn(|| {
        io::stdin().lock().bytes().for_each(|_| start_counting());
        std::process::exit(0);
    });
    harness::runtime(harness::Load::A).block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        println!("{}", listener.local_addr().expect("an address"));
        contenders(LOADS[cell[0]].0).swap_remove(cell[1]).1(listener).await;
    });
    true
}
