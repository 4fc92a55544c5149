use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::thread;

use futures::{FutureExt, StreamExt};
use tower_hystrix::Registry;
use tower_hystrix::settings::Setting;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::MOMENT;
use super::traffic::Target;

pub const MAX_LIMIT: usize = 8;
pub const MAX_THREADS: usize = 6;
pub const MEDDLED: &str = "a callback was told to panic";

/// How many names `meddle` is called with.
pub const CALLBACKS: usize = 15;

static PANICS: Mutex<BTreeMap<&str, u64>> = Mutex::new(BTreeMap::new());

pub fn panics() -> BTreeMap<&'static str, u64> {
    PANICS.lock().unwrap().clone()
}

pub fn meddle(callback: &'static str) {
    // Those that seldom run must panic in a short soak too.
    let odds = match callback {
        "log" => 3,
        "only_if" | "fallback" | "classify_errors" => 50,
        _ => 500,
    };
    if fastrand::u16(..odds) == 0 && !thread::panicking() {
        *PANICS.lock().unwrap().entry(callback).or_default() += 1;
        resume_unwind(Box::new(MEDDLED));
    }
}

pub fn install_log_subscriber() {
    struct Fickle;
    impl<S: Subscriber> tracing_subscriber::Layer<S> for Fickle {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            meddle("log");
        }
    }
    tracing_subscriber::registry().with(LevelFilter::from_level(Level::WARN)).with(Fickle).init();
}

/// Plays the operator and the dashboards, until it is aborted.
pub async fn disturb(registry: Registry, targets: Arc<[Target]>) {
    let mut subscribers = Vec::new();
    loop {
        let stack = &targets[fastrand::usize(..targets.len())].stack;
        match fastrand::u8(..12) {
            0 => stack.set(Setting::SemaphoreLimit, fastrand::usize(1..=MAX_LIMIT)),
            1 => stack.set(Setting::SemaphoreQueue, fastrand::usize(..4)),
            2 => stack.set(Setting::PoolThreads, fastrand::usize(1..=MAX_THREADS)),
            3 => stack.set(Setting::ThreadPoolInterrupt, fastrand::bool()),
            4 => stack.set(Setting::FaultErrorPercent, fastrand::usize(..30)),
            5 => stack.command.circuit().trip(),
            6 => stack.command.circuit().reset(),
            7 => drop(registry.snapshots(MOMENT).take(2).count().await),
            8 => subscribers.clear(),
            9 => subscribers.push(registry.changes()),
            _ => subscribers.push(registry.events()),
        }
        if let Some(reader) = subscribers.first_mut() {
            reader.take(100).count().now_or_never();
        }
        tokio::time::sleep(2 * MOMENT).await;
    }
}
