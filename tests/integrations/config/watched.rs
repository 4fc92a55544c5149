//! Real files under the real watching thread. The rules of timing are tested beside the watcher.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;
use tower_hystrix::Registry;
use tower_hystrix::config::MAX_SIZE;
use tower_hystrix::settings::{Origin, Setting, Value};

use crate::support::log::Log;
use crate::support::process::in_own_process;

fn write(folder: impl AsRef<Path>, name: &str, text: &str) -> PathBuf {
    let path = folder.as_ref().join(name);
    fs::write(&path, text).unwrap();
    path
}

fn limit(limit: u64) -> String {
    format!("command.a.semaphore.limit = {limit}\n")
}

fn limit_of(registry: &Registry) -> Value {
    registry.command("a").setting(Setting::SemaphoreLimit).value
}

#[track_caller]
fn await_count(expected: u64, read: impl Fn() -> Value) {
    for _ in 0..3_000 {
        if read() == Value::Count(expected) {
            return;
        }
        thread::sleep(Duration::from_millis(20));
    }
    panic!("still {}, not {expected}", read());
}

#[test]
fn file_that_starts_empty_is_followed_with_no_runtime_and_no_handle() {
    let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
    let path = write(&folder, "app.TOML", "");
    drop(registry.watch_file(&path).unwrap());
    write(&folder, "app.TOML", &limit(3));
    await_count(3, || limit_of(&registry));
    let origin = registry.command("a").setting(Setting::SemaphoreLimit).origin;
    assert_eq!(origin, Origin::Override(path.to_str().unwrap().into()));

    write(&folder, "app.TOML", "");
    await_count(10, || limit_of(&registry));
}

#[test]
fn rename_and_replace_is_followed_every_time() {
    let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
    let path = write(&folder, "app.toml", &limit(1));
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    let watch = registry.watch_file(&path).unwrap();
    for next in 2..5 {
        // The same length and the same time, as a build that fixes its timestamps gives.
        let draft = write(&folder, "app.toml~", &limit(next));
        fs::File::options().write(true).open(&draft).unwrap().set_modified(modified).unwrap();
        fs::rename(draft, &path).unwrap();
        await_count(next, || limit_of(&registry));
    }
    watch.stop();
}

#[test]
#[cfg(unix)]
fn symlink_swap_of_a_config_map_is_followed_every_time() {
    use std::os::unix::fs::symlink;

    let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
    let at = |name: &str| folder.path().join(name);
    let publish = |version| {
        let name = format!("..{version}");
        fs::create_dir(at(&name)).unwrap();
        write(at(&name), "app.toml", &limit(version));
        symlink(&name, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    publish(1);
    symlink("..data/app.toml", at("app.toml")).unwrap();
    let watch = registry.watch_file(at("app.toml")).unwrap();
    for version in 2..5 {
        publish(version);
        fs::remove_dir_all(at(&format!("..{}", version - 1))).unwrap();
        await_count(version, || limit_of(&registry));
    }
    watch.stop();
}

#[test]
fn later_file_wins_and_removing_its_value_restores_the_earlier() {
    let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
    let shared = "hystrix.command.a.execution.isolation.semaphore.maxConcurrentRequests=5\n";
    let paths = [write(&folder, "shared.properties", shared), write(&folder, "app.toml", &limit(3))];
    let watch = registry.watch_files(paths).unwrap();
    assert_eq!(limit_of(&registry), Value::Count(3));
    write(&folder, "app.toml", "# nothing\n");
    await_count(5, || limit_of(&registry));
    watch.stop();
}

#[test]
fn keys_that_size_a_pool_act_together_across_files() {
    let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
    let pool = registry.thread_pool("db").build().unwrap();
    let shared =
        |size| write(&folder, "shared.properties", &format!("hystrix.threadpool.default.maxQueueSize={size}\n"));
    let app = write(&folder, "app.properties", "hystrix.threadpool.db.queueSizeRejectionThreshold=20\n");
    let watch = registry.watch_files([shared(100), app]).unwrap();
    assert_eq!(pool.setting(Setting::PoolQueue).value, Value::Count(20));
    assert_eq!(watch.ignored(), []);
    shared(7);
    await_count(7, || pool.setting(Setting::PoolQueue).value);
    watch.stop();
}

#[test]
fn stopped_watch_leaves_its_settings_and_reads_no_more() {
    let (stopped, running, folder) = (Registry::new(), Registry::new(), TempDir::new().unwrap());
    let path = write(&folder, "app.toml", &limit(1));
    stopped.watch_file(&path).unwrap().stop();
    let watch = running.watch_file(&path).unwrap();
    for next in 2..4 {
        write(&folder, "app.toml", &limit(next));
        await_count(next, || limit_of(&running));
    }
    assert_eq!(limit_of(&stopped), Value::Count(1));
    watch.stop();
}

#[test]
fn bad_file_at_the_start_is_an_error_that_names_it_and_nothing_applies() {
    let folder = TempDir::new().unwrap();
    let good = write(&folder, "good.toml", &limit(3));
    fs::create_dir(folder.path().join("folder.toml")).unwrap();
    for (path, expected) in [
        (folder.path().join("missing.toml"), "cannot be read"),
        (folder.path().join("folder.toml"), "not a regular file"),
        (write(&folder, "app.ini", ""), ".toml, .properties, .yaml or .yml"),
        (write(&folder, "zero.toml", &limit(0)), "`semaphore.limit` expects a whole number"),
        (write(&folder, "large.toml", &"#".repeat(2 * MAX_SIZE)), "too large"),
    ] {
        let registry = Registry::new();
        let message = registry.watch_files([&good, &path]).unwrap_err().to_string();
        assert!(message.starts_with(path.to_str().unwrap()) && message.contains(expected), "{message}");
        assert_eq!(limit_of(&registry), Value::Count(10));
    }
}

#[test]
fn key_or_value_with_no_effect_is_logged_once_however_often_the_file_changes() {
    // The watching thread logs too.
    in_own_process(|| {
        let log = Log::capture_all_threads();

        let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
        let key = "hystrix.command.logged-once.metrics.rollingStats.numBuckets";
        let edit = |limit| {
            let text = format!(
                "{key}={limit}\nhystrix.command.a.execution.isolation.semaphore.maxConcurrentRequests={limit}\n"
            ) + "hystrix.command.never-made.circuitBreaker.forceOpen=true\n";
            write(&folder, "app.properties", &text)
        };
        let watch = registry.watch_file(edit(1)).unwrap();
        edit(2);
        await_count(2, || limit_of(&registry));
        // With no further edit, and nobody asking for the report.
        await_count(1, || {
            log.text().lines().filter(|line| line.contains("never-made") && line.contains("no effect")).count().into()
        });
        watch.stop();

        let lines = log.lines_with(key);
        assert!(matches!(&lines[..], [line] if line.contains("the number of buckets is fixed")), "{lines:?}");
        assert_eq!(watch.ignored().iter().map(|ignored| &ignored.key).collect::<Vec<_>>(), [key]);
    });
}

#[test]
fn file_that_is_renamed_into_place_faster_than_it_is_read_is_applied() {
    let (registry, folder) = (Registry::new(), TempDir::new().unwrap());
    let path = write(&folder, "app.yml", "command.a.breaker.force_open: true\n");
    let watch = registry.watch_file(&path).unwrap();
    let is_applied = (11..400).any(|next| {
        fs::rename(write(&folder, "draft", &format!("command.a.semaphore.limit: {next}\n")), &path).unwrap();
        thread::sleep(Duration::from_millis(180));
        limit_of(&registry) != Value::Count(10)
    });
    assert!(is_applied);
    watch.stop();
}
