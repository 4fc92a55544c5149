//! Incidents on real sockets and real time, for no guard, the peers and this crate.
//!
//! `cargo bench -p benches --bench incidents [-- SECTION]`. `docs/performance.md` has the method.

mod check;
mod contenders;
mod cpu;
mod dependency;
mod incidents;
mod load;
mod net;
mod replicas;
mod score;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// Runs only the incidents whose names contain this.
    #[arg(default_value = "")]
    section: String,
    /// Runs a short version for this crate alone, which asserts counts and prints no times.
    #[arg(long)]
    check: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    let client = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    if args.check {
        return client.block_on(check::run());
    }
    let is_wanted = |name: &str| name.contains(&args.section);
    client.block_on(async {
        println!(
            "| Incident | No guard | tower | tower-resilience | seatbelt | tower-hystrix |\n|---|---|---|---|---|---|"
        );
        incidents::table(is_wanted).await;
        replicas::table(is_wanted).await;
        cpu::table(is_wanted).await;
    });
}
