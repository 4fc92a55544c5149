//! Four processes with very uneven demand share 10,000 calls a second, on default settings.

use crate::fleet::{Call, Fleet, SECOND, busiest_second};
use crate::server::Server;

const QUOTA: u64 = 10_000;
const SECONDS: u64 = 20;

pub fn run() {
    println!(
        "\n{:<40} {:>9} {:>9} {:>11} {:>12}",
        "a quota of 10,000 a second", "busiest", "used", "calls/trip", "p99 wait, µs"
    );
    row("twice the quota is asked for", [16_000, 3_000, 800, 200], false);
    row("just the quota is asked for", [8_000, 1_500, 400, 100], false);
    row("twice, with a stop, restart and flush", [16_000, 3_000, 800, 200], true);
}

fn row(name: &str, demands: [u64; 4], has_faults: bool) {
    let mut server = Server::new();
    let fleet = Fleet { quota: QUOTA, demands, seconds: SECONDS, max_wait: None };
    let each = fleet.run(&mut server, &[], |server, second| match second {
        4 if has_faults => server.kill(),
        7 if has_faults => server.start(),
        16 if has_faults => server.query(&["FLUSHALL"]),
        _ => {}
    });
    let calls = each.concat();
    // Judged as a provider would: by when each call arrived.
    let busiest = busiest_second(calls.iter().map(|call| Call { made: call.arrived, ..*call }));
    // The first second is left out, since it starts with the whole quota free.
    let later = calls.iter().filter(|call| (SECOND..SECONDS * SECOND).contains(&call.arrived)).count();
    let used = 100.0 * later as f64 / ((SECONDS - 1) * QUOTA) as f64;
    let per_trip = if has_faults { String::new() } else { (calls.len() / server.round_trips()).to_string() };
    let mut waits: Vec<_> = calls.iter().map(|call| call.arrived - call.made).collect();
    waits.sort_unstable();
    println!("  {name:<38} {busiest:>9} {used:>8.1}% {per_trip:>11} {:>12}", waits[waits.len() * 99 / 100]);
    println!(
        "    calls a second, by process: {:?}",
        each.iter().map(|calls| calls.len() as u64 / SECONDS).collect::<Vec<_>>()
    );
}
