//! Keeps the manual true. With `REWRITE_MANUAL=1`, this writes its table of settings afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::{env, fs};

use tower_hystrix::config::Format::{Properties, Toml, Yaml};
use tower_hystrix::settings::{Setting, ValueKind};

use super::{every_property, parse};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
const HEADING: &str = "| Name | Default | Takes | Meaning | Hystrix key |\n|---|---|---|---|---|\n";

/// Finds each setting's keys by trying them: a key belongs to the settings that it changes.
fn hystrix_keys() -> BTreeMap<Setting, Vec<String>> {
    // Some keys of a pool act only beside others.
    let pool = ["coreSize=20", "maximumSize=30", "allowMaximumSizeToDivergeFromCoreSize=true", "maxQueueSize=40"];
    let contexts = [String::new(), pool.map(|line| format!("hystrix.threadpool.db.{line}\n")).concat()];
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in every_property() {
        let mut changed = BTreeSet::new();
        for context in &contexts {
            let (before, after) = (parse(Properties, context), parse(Properties, format!("{context}{key}={value}")));
            let differs =
                after.iter().filter(|&(scope, setting, value)| before.get(scope.clone(), setting) != Some(value));
            changed.extend(differs.map(|(_, setting, _)| setting));
        }
        let [_, family, _, property] = key.splitn(4, '.').collect::<Vec<_>>()[..] else { unreachable!() };
        let shown = if family == "command" { format!("`{property}`") } else { format!("{family}: `{property}`") };
        for setting in changed {
            keys.entry(setting).or_default().push(shown.clone());
        }
    }
    keys
}

fn table() -> String {
    let keys = hystrix_keys();
    let mut table = String::new();
    for &setting in Setting::ALL {
        let takes = match setting.kind() {
            ValueKind::Flag => "flag".to_owned(),
            ValueKind::Count(min, max) if max == u64::from(u32::MAX) => format!("{min} or more"),
            ValueKind::Count(min, max) => format!("{min} to {max}"),
            kind => kind.to_string().trim_start_matches("a ").to_owned(),
        };
        let keys = keys.get(&setting).map(|keys| keys.join(", ")).unwrap_or_default();
        writeln!(table, "| `{setting}` | {} | {takes} | {} | {keys} |", setting.default_value(), setting.meaning())
            .unwrap();
    }
    table
}

fn manual() -> String {
    fs::read_to_string(MANUAL).unwrap().replace("\r\n", "\n")
}

#[test]
fn reference_table_lists_every_setting_as_it_is() {
    let (manual, table) = (manual(), table());
    let (before, listed) = manual.split_once(HEADING).expect("the manual ends with its table");
    if env::var_os("REWRITE_MANUAL").is_some() {
        fs::write(MANUAL, [before, HEADING, &table].concat()).unwrap();
    } else {
        assert!(listed == table, "docs/settings.md is stale: run this test with REWRITE_MANUAL=1");
    }
}

#[test]
fn files_shown_in_the_manual_are_valid() {
    let manual = include_str!("../../../docs/settings.md");
    for (fence, format) in [("```toml", Toml), ("```properties", Properties), ("```yaml", Yaml)] {
        let samples: Vec<_> = manual.split(fence).skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!samples.is_empty(), "{fence}");
        for sample in samples {
            let document = format.parse(sample).unwrap();
            assert!(!document.settings.is_empty() && document.ignored.is_empty(), "{sample}");
        }
    }
}

/// A mount of one file stays with the inode, so the rename that the manual advises never reaches it.
#[test]
fn manual_says_to_mount_the_folder() {
    assert!(manual().contains("mount the folder") && manual().contains("`subPath`"));
}
