//! Reads what one test logs, while other tests run beside it.

use std::fs;
use std::sync::LazyLock;

use tempfile::NamedTempFile;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::DefaultGuard;
use tracing::{Dispatch, Subscriber};
use tracing_subscriber::layer::SubscriberExt;

/// Sets this thread's subscriber. Tests use this in place of tracing's own function.
pub fn set_default(subscriber: impl Subscriber + Send + Sync) -> DefaultGuard {
    // While only one subscriber exists, tracing lets a thread that has none switch a call site off for all.
    static SECOND: LazyLock<Dispatch> =
        LazyLock::new(|| Dispatch::new(tracing_subscriber::registry().with(LevelFilter::OFF)));
    LazyLock::force(&SECOND);
    tracing::subscriber::set_default(subscriber)
}

pub struct Log {
    file: NamedTempFile,
    _default: Option<DefaultGuard>,
}

impl Log {
    /// Takes what this thread logs at the default level.
    pub fn capture() -> Self {
        Self::capture_with(|file| tracing_subscriber::fmt().with_writer(file).finish())
    }

    pub fn capture_with<S: Subscriber + Send + Sync>(subscriber: impl FnOnce(fs::File) -> S) -> Self {
        let file = NamedTempFile::new().unwrap();
        Self { _default: Some(set_default(subscriber(file.reopen().unwrap()))), file }
    }

    /// Takes what any thread logs, so the test needs a process of its own.
    pub fn capture_all_threads() -> Self {
        let file = NamedTempFile::new().unwrap();
        tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).init();
        Self { file, _default: None }
    }

    pub fn text(&self) -> String {
        fs::read_to_string(&self.file).unwrap()
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines_with("")
    }

    pub fn lines_with(&self, text: &str) -> Vec<String> {
        self.text().lines().filter(|line| line.contains(text)).map(String::from).collect()
    }
}
