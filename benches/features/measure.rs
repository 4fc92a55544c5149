//! Fills the table with times or with instructions, and prints what each feature adds to the bare service.

use std::hint::black_box;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use tokio::runtime::Runtime;
use tokio::time::Instant;

use crate::cell::{Cell, KEYS, MAX_TASKS};
use crate::harness::{self, Load, median};
use crate::matrix::{self, Column};

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(2);
const COUNTED_REQUESTS: u64 = 128;
const UNDER_CALLGRIND: &str = "UNDER_CALLGRIND";

/// The cost of one call for each feature of a column, bare first.
type Costs = Vec<(&'static str, f64)>;

fn is_chosen(variable: &str, name: &str) -> bool {
    name.contains(&env::var(variable).unwrap_or_default())
}

/// Makes the chosen cells, a column at a time, and has `measure` give the cost of one request to each.
fn fill(max_tasks: u64, mut measure: impl FnMut(&Runtime, u64, &mut [Cell]) -> Vec<f64>) -> Vec<(Column, Costs)> {
    let is_wanted = |column: &Column| {
        column.tasks <= max_tasks && is_chosen("INTERFACE", &format!("{} {}", column.interface, column.variant))
    };
    let with_costs = |column: Column| {
        let runtime = harness::runtime(if column.tasks == 1 { Load::A } else { Load::B });
        let mut cells = runtime.block_on(async { (column.cells)() });
        cells.retain(|cell| cell.feature == "bare" || is_chosen("FEATURE", cell.feature));
        let costs = measure(&runtime, column.tasks, &mut cells);
        (column, cells.iter().zip(costs).map(|(cell, cost)| (cell.feature, cost / cell.fan_out as f64)).collect())
    };
    matrix::columns().into_iter().filter(is_wanted).map(with_costs).collect()
}

/// The cells of a column take turns in short rounds, so that noise falls on all alike.
pub fn times() {
    let table = fill(MAX_TASKS, |runtime, tasks, cells| {
        let time = |cell: &mut Cell, requests| {
            let start = Instant::now();
            runtime.block_on(cell.run(requests, tasks));
            start.elapsed().as_secs_f64() / requests as f64
        };
        let warm_up = |cell: &mut Cell| {
            let each = time(cell, KEYS).min(time(cell, KEYS));
            ((ROUND.as_secs_f64() / each) as u64).max(1).next_multiple_of(MAX_TASKS)
        };
        let requests: Vec<_> = cells.iter_mut().map(warm_up).collect();
        let round = |_| cells.iter_mut().zip(&requests).map(|(cell, requests)| time(cell, *requests)).collect();
        let rounds: Vec<Vec<_>> = (0..ROUNDS).map(round).collect();
        cells.iter().for_each(Cell::check);
        (0..cells.len()).map(|cell| median(rounds.iter().map(|round| round[cell] * 1e9).collect())).collect()
    });
    print("ns", &table);
}

/// Callgrind writes out its counts whenever this is called.
#[inline(never)]
fn dump_counts() {
    black_box(line!());
}

/// Makes the calls that are counted and returns true, if this process was started for that.
pub fn run_under_callgrind() -> bool {
    let count = |runtime: &Runtime, tasks, cells: &mut [Cell]| {
        for cell in cells {
            runtime.block_on(cell.run(KEYS, tasks));
            dump_counts();
            runtime.block_on(cell.run(COUNTED_REQUESTS, tasks));
            dump_counts();
        }
        Vec::new()
    };
    env::var_os(UNDER_CALLGRIND).map(|_| fill(1, count)).is_some()
}

/// Only calls on one task are counted, since callgrind runs one thread at a time.
pub fn instructions() {
    let output = tempfile::NamedTempFile::new().expect("a file");
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--tool=callgrind", "--combine-dumps=yes"]);
    valgrind.args(["--dump-before=features::measure::dump_counts*", "--fair-sched=yes"]);
    valgrind.arg(format!("--callgrind-out-file={}", output.path().display()));
    valgrind.arg(env::current_exe().expect("a path")).env(UNDER_CALLGRIND, "");
    // glibc copies large blocks with one instruction, which callgrind would count once for each byte.
    valgrind.env("GLIBC_TUNABLES", "glibc.cpu.x86_rep_movsb_threshold=0x10000000");
    assert!(valgrind.status().expect("valgrind is installed").success());

    let profile = fs::read_to_string(output.path()).expect("a profile");
    let totals = profile.lines().filter_map(|line| line.strip_prefix("totals: ")?.parse::<f64>().ok());
    // Every other dump holds what came between two cells.
    let mut each = totals.skip(1).step_by(2).map(|total| total / COUNTED_REQUESTS as f64);
    print("instructions", &fill(1, |_, _, cells| cells.iter().map(|_| each.next().expect("a dump")).collect()));
}

fn print(unit: &str, table: &[(Column, Costs)]) {
    println!("\n{unit} that a feature adds to a bare call");
    println!("A body is one frame of 1 KiB, or 64 frames where a column has a +. ×64 is 64 tasks on two workers.");
    print!("{:22}", "");
    for group in table.chunk_by(|a, b| a.0.interface == b.0.interface) {
        print!("{:>1$}", format!("{:-^1$}", group[0].0.interface, group.len() * 8 - 1), group.len() * 8);
    }
    let line = |name: &str, show: &dyn Fn(&(Column, Costs)) -> String| {
        print!("\n{name:22}");
        for column in table {
            print!("{:>8}", show(column));
        }
    };
    line("", &|(column, _)| column.variant.into());
    line("bare, in all", &|(_, costs)| format!("{:.0}", costs[0].1));

    let (mut features, mut gaps) = (Vec::new(), Vec::new());
    for (column, costs) in table {
        for (feature, cost) in &costs[1..] {
            features.extend((!features.contains(feature)).then_some(*feature));
            gaps.push((*feature, column, cost - costs[0].1));
        }
    }
    for feature in &features {
        line(feature, &|(column, _)| {
            let gap = gaps.iter().find(|gap| gap.0 == *feature && std::ptr::eq(gap.1, column));
            gap.map_or_else(String::new, |gap| format!("{:.0}", gap.2))
        });
    }

    println!("\nthe five worst features, each at its worst");
    gaps.sort_by(|a, b| b.2.total_cmp(&a.2));
    gaps.retain(|gap| features.extract_if(.., |feature| *feature == gap.0).count() > 0);
    for (feature, column, gap) in gaps.iter().take(5) {
        println!("  {gap:>8.0}  {feature}: {} {}", column.interface, column.variant);
    }
}
