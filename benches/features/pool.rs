//! The thread pool beside `spawn_blocking`. Both may start a thread for each caller. It needs Linux.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use futures::FutureExt;
use tokio::runtime::Runtime;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tower::{Layer, ServiceExt};
use tower_hystrix::{ThreadPoolLayer, blocking_fn};

use crate::cell::{self, Case, Cell, MAX_TASKS};
use crate::harness::{self, Load, median};

const ROUNDS: usize = 9;
const ROUND: Duration = Duration::from_millis(40);

/// The nanoseconds on a core and the context switches of each thread so far.
fn usage() -> HashMap<PathBuf, [u64; 2]> {
    let read = |task: PathBuf| {
        let text = fs::read_to_string(task.join("schedstat")).ok()?;
        let fields: Vec<u64> = text.split_whitespace().map(|field| field.parse().expect("a number")).collect();
        Some((task, [fields[0], fields[2]]))
    };
    fs::read_dir("/proc/self/task").expect("Linux").filter_map(|task| read(task.ok()?.path())).collect()
}

/// The µs of wall time, the µs of CPU time and the context switches, each divided by the number of calls.
fn round(runtime: &Runtime, cell: &mut Cell, calls: u64, callers: u64) -> [f64; 3] {
    let (before, start) = (usage(), Instant::now());
    runtime.block_on(cell.run(calls, callers));
    let (wall, after) = (start.elapsed(), usage());
    let used = |field: usize| -> u64 {
        after.iter().map(|(task, now)| now[field] - before.get(task).map_or(0, |then| then[field])).sum()
    };
    [wall.as_secs_f64() * 1e6, used(0) as f64 / 1e3, used(1) as f64].map(|total| total / calls as f64)
}

fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

fn compare(name: &str, job: fn(), callers: u64) {
    let run = move |id: u64| {
        job();
        black_box(id)
    };
    let ours = Cell::new("pool", Case::Success, |registry| {
        let pool = registry.thread_pool("bench").threads(MAX_TASKS as usize).build().expect("valid");
        let service = blocking_fn(move |id| Ok::<_, Infallible>(run(id)));
        let service = ThreadPoolLayer::new(&registry.command("bench"), &pool).layer(service);
        cell::calls(Case::Success, move |id| service.clone().oneshot(id).map(move |answer| answer.ok() == Some(id)))
    });
    let tokio = Cell::new("spawn_blocking", Case::Uncounted, |_| {
        cell::calls(Case::Uncounted, move |id| {
            spawn_blocking(move || run(id)).map(move |answer| answer.ok() == Some(id))
        })
    });

    let (runtime, mut cells) = (harness::runtime(if callers == 1 { Load::A } else { Load::B }), [ours, tokio]);
    let per_round = cells.each_mut().map(|cell| {
        let [first, second] = [(); 2].map(|()| round(&runtime, cell, 2 * MAX_TASKS, callers)[0]);
        ((ROUND.as_secs_f64() * 1e6 / first.min(second)) as u64).max(4 * callers).next_multiple_of(callers)
    });
    let rounds = [(); ROUNDS].map(|()| [0, 1].map(|at| round(&runtime, &mut cells[at], per_round[at], callers)));
    let [ours, tokio] = [0, 1].map(|at| [0, 1, 2].map(|figure| median(rounds.map(|round| round[at][figure]).into())));
    print!("  {name:<20} {callers:>7}");
    for figure in 0..3 {
        print!(" {:>9.2} {:>9.2}", ours[figure], tokio[figure]);
    }
    println!(" {:>6.2}x", tokio[0] / ours[0]);
}

pub fn run() {
    println!(
        "\n{:<30} {:>19} {:>19} {:>19}",
        "pool, for each call", "µs of wall time", "µs of CPU time", "context switches"
    );
    println!("  {:<20} {:>7}{} {:>7}", "job", "callers", format!(" {:>9} {:>9}", "pool", "tokio").repeat(3), "speed");
    let jobs: [(_, fn()); 5] = [
        ("empty", || {}),
        ("sleeps 100 µs", || thread::sleep(Duration::from_micros(100))),
        ("sleeps 1 ms", || thread::sleep(Duration::from_millis(1))),
        ("computes 100 µs", || compute(Duration::from_micros(100))),
        ("computes 1 ms", || compute(Duration::from_millis(1))),
    ];
    for (name, job) in jobs {
        for callers in [1, MAX_TASKS] {
            compare(name, job, callers);
        }
    }
}
