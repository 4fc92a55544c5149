//! Tests that drive the watcher one poll at a time.

use tempfile::TempDir;

use super::*;
use crate::metrics::ChangeKind;
use crate::settings::{Setting, Value};

const QUEUE: &str = "hystrix.threadpool.db.maxQueueSize=100\n";
const OPEN: &str = "hystrix.command.a.circuitBreaker.forceOpen=true\n";

fn limit(limit: u64) -> String {
    format!("hystrix.command.a.execution.isolation.semaphore.maxConcurrentRequests={limit}\n")
}

struct Fixture {
    registry: Registry,
    files: FileWatcher,
    path: PathBuf,
    _folder: TempDir,
}

impl Fixture {
    fn new(text: &str) -> Self {
        let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
        let path = folder.path().join("app.properties");
        fs::write(&path, text).unwrap();
        Self { files: FileWatcher::open(&registry, [&path]).unwrap(), registry, path, _folder: folder }
    }

    /// Writes the file, polls once to see the change, and then polls `periods` more times.
    fn write(&mut self, text: &str, periods: u32) {
        fs::write(&self.path, text).unwrap();
        self.wait(1 + periods);
    }

    fn wait(&mut self, periods: u32) {
        (0..periods).for_each(|_| self.files.poll());
    }

    fn get(&self, setting: Setting) -> Value {
        self.registry.command("a").setting(setting).value
    }

    fn refusals(&self) -> Vec<String> {
        let timeline = self.registry.timeline();
        let refusals = timeline.iter().filter_map(|change| match &change.kind {
            ChangeKind::SettingsRefused(error) => Some(error.to_string()),
            _ => None,
        });
        refusals.collect()
    }
}

#[test]
fn whole_edit_applies_once_it_has_been_read_twice() {
    let mut watched = Fixture::new(&limit(3));
    watched.write(&limit(4), 0);
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(3));
    watched.wait(1);
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(4));
}

#[test]
fn file_cut_at_any_byte_changes_nothing_while_its_writer_pauses() {
    let text = limit(250) + OPEN + QUEUE + "hystrix.threadpool.db.queueSizeRejectionThreshold=20\n";
    let mut watched = Fixture::new(&text);
    let before = watched.registry.timeline();
    for cut in 0..text.len() {
        watched.write(&text[..cut], WAIT_IF_PARTIAL - 1);
    }
    watched.write(&text, WAIT_IF_PARTIAL);
    assert_eq!(watched.registry.timeline(), before);
}

#[test]
fn removal_applies_once_the_file_has_stood_still() {
    let mut watched = Fixture::new(&(limit(3) + OPEN));
    watched.write(&limit(3), WAIT_IF_PARTIAL);
    assert_eq!(watched.get(Setting::BreakerForceOpen), Value::Flag(false));
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(3));
    watched.write("", WAIT_IF_PARTIAL);
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(10));
}

#[test]
#[cfg(target_os = "linux")]
fn truncated_file_changes_nothing_until_its_writer_closes_it() {
    use std::io::Write;

    let mut watched = Fixture::new(&(limit(3) + OPEN));
    let before = watched.registry.timeline();
    let mut writer = fs::File::create(&watched.path).unwrap();
    watched.wait(WAIT_IF_OPEN);
    writer.write_all(limit(4).as_bytes()).unwrap();
    watched.wait(WAIT_IF_OPEN);
    assert_eq!(watched.registry.timeline(), before);

    drop(writer);
    watched.wait(2);
    assert_eq!(watched.get(Setting::BreakerForceOpen), Value::Flag(false));
}

#[test]
fn writer_that_never_closes_the_file_does_not_hold_it_up_for_ever() {
    let mut watched = Fixture::new(OPEN);
    let _writer = fs::File::create(&watched.path).unwrap();
    watched.wait(1 + WAIT_IF_OPEN);
    assert_eq!(watched.get(Setting::BreakerForceOpen), Value::Flag(false));
}

#[test]
fn bad_edit_is_reported_once_and_its_good_lines_do_not_apply() {
    let mut watched = Fixture::new(&limit(3));
    watched.write(&(limit(4) + "hystrix.command.a.circuitBreaker.forceOpen=ture\n"), 3 * WAIT_IF_PARTIAL);
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(3));
    let expected = format!(
        "{}: line 2 (`hystrix.command.a.circuitBreaker.forceOpen`): expected true or false, but got `ture`",
        watched.path.display()
    );
    assert_eq!(watched.refusals(), [expected]);

    watched.write(&limit(5), WAIT_IF_COMPLETE);
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(5));
}

#[test]
fn deleted_file_keeps_its_settings_and_is_followed_when_it_returns() {
    let mut watched = Fixture::new(&limit(3));
    fs::remove_file(&watched.path).unwrap();
    watched.wait(WAIT_IF_PARTIAL);
    assert!(watched.refusals().is_empty(), "editors delete a file for a moment");
    watched.wait(3 * WAIT_IF_PARTIAL);
    assert_eq!(watched.refusals().len(), 1);
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(3));

    watched.write(&limit(4), WAIT_IF_COMPLETE);
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(4));
}

#[test]
fn file_that_outgrows_the_limit_keeps_its_settings() {
    let mut watched = Fixture::new(&limit(3));
    watched.write(&(limit(4) + &"#".repeat(MAX_SIZE)), WAIT_IF_PARTIAL);
    assert!(watched.refusals()[0].ends_with("too large, expected at most 1048576 bytes"));
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(3));
}

#[test]
fn file_that_is_rewritten_in_every_period_is_applied() {
    let mut watched = Fixture::new(&limit(1));
    (2..20).for_each(|next| watched.write(&limit(next), 0));
    assert_eq!(watched.get(Setting::SemaphoreLimit), Value::Count(19));
}

#[test]
#[cfg(unix)]
fn removal_and_refusal_arrive_in_a_file_that_is_replaced_too_often_to_stand_still() {
    for periods in 1..=WAIT_IF_PARTIAL {
        let mut watched = Fixture::new(OPEN);
        let replace = |watched: &mut Fixture, end: &str| {
            for next in 1..10 {
                let draft = watched.path.with_extension("draft");
                fs::write(&draft, limit(next) + end).unwrap();
                fs::rename(draft, &watched.path).unwrap();
                watched.wait(periods);
            }
        };
        replace(&mut watched, "");
        assert_eq!(watched.get(Setting::BreakerForceOpen), Value::Flag(false));
        replace(&mut watched, &limit(0));
        assert_eq!(watched.registry.settings_report().refused.len(), 1);
    }
}

#[test]
fn refused_file_is_listed_until_the_edit_is_undone() {
    let mut watched = Fixture::new(&limit(3));
    watched.write(&limit(0), 3 * WAIT_IF_PARTIAL);
    assert_eq!(watched.registry.settings_report().refused[0].error.to_string(), watched.refusals()[0]);
    watched.write(&limit(3), WAIT_IF_COMPLETE);
    assert_eq!(watched.registry.settings_report().refused, []);
}
