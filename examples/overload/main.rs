//! Simulates overload, an outage and a few slow calls, and prints how each policy does.
//!
//! Time is paused and randomness is seeded, so every run gives the same figures.

mod scenarios;
mod simulation;

use std::time::Duration;

use tower_hystrix::{HedgeLayer, Registry, RetryLayer};

use self::scenarios::{Figures, Limit, Overload, retries, stragglers};
use self::simulation::Work;

fn main() {
    limits();
    scales();
    retrying();
    hedging();
}

fn header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn cells(figures: [Figures; 4]) -> String {
    let cell = |Figures { goodput, p99 }| match goodput * 100.0 {
        percent if percent < 0.5 => "0%".to_owned(),
        percent => format!("{percent:.0}%, {p99:.1}x"),
    };
    figures.map(cell).join(" | ")
}

fn limits() {
    header(&["Limit", "100 workers", "50 workers", "100 again", "Whole run"]);
    let overload = Overload { workers: 100, service_time: Duration::from_millis(20), work: Work::Even, length: 200 };
    for (name, limit) in [
        ("None", Limit::None),
        ("Fixed at 200", Limit::Fixed(200)),
        ("Fixed at 60", Limit::Fixed(60)),
        ("Adaptive", Limit::Adaptive),
    ] {
        println!("| {name} | {} |", cells(overload.run(limit)));
    }
}

fn scales() {
    header(&["Workers", "Service time", "Work", "Full", "Halved", "Full again", "Whole run"]);
    for workers in [10, 100, 1_000] {
        for service_time in [Duration::from_millis(1), Duration::from_secs(1)] {
            for (name, work) in [("even", Work::Even), ("varied", Work::Varied)] {
                let figures = Overload { workers, service_time, work, length: 200 }.run(Limit::Adaptive);
                println!("| {workers} | {service_time:?} | {name} | {} |", cells(figures));
            }
        }
    }
}

fn retrying() {
    header(&["Attempts that fail", "Retry", "Calls answered", "Added load"]);
    for failing in [0.05, 1.0] {
        let command = || Registry::new().command("server");
        for (name, layer) in [
            ("None", None),
            ("No budget", Some(RetryLayer::new(&command().retry_budget(1_000, 1_000_000)))),
            ("Default", Some(RetryLayer::new(&command()))),
        ] {
            let tally = retries(failing, layer);
            let [failing, answered, added] = [failing, tally.answered(), tally.added_load()].map(|share| share * 100.0);
            println!("| {failing:.0}% | {name} | {answered:.2}% | {added:.1}% |");
        }
    }
}

fn hedging() {
    header(&["Hedge", "p99", "Added load"]);
    for (name, layer) in [("None", None), ("Default", Some(HedgeLayer::new(&Registry::new().command("server"))))] {
        let tally = stragglers(layer);
        println!("| {name} | {:.1} service times | {:.1}% |", tally.p99(), tally.added_load() * 100.0);
    }
}
