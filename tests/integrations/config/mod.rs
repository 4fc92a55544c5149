//! Settings files: each format, the ways people save them, and watching them.

mod environment;
mod fuzz;
mod properties;
mod reference;
mod saved;
mod toml;
mod watched;
mod yaml;

use std::time::Duration;

use tower_hystrix::config::Format;
use tower_hystrix::settings::{Scope, Setting, Settings, Value};

const APP_TOML: &str = include_str!("data/app.toml");
const APP_PROPERTIES: &str = include_str!("data/app.properties");
const APP_YAML: &str = include_str!("data/app.yaml");
const SPRING_YAML: &str = include_str!("data/spring.yml");
const EVERY_PROPERTY: &str = include_str!("data/hystrix.properties");

fn millis(millis: u64) -> Value {
    Duration::from_millis(millis).into()
}

fn settings(values: impl IntoIterator<Item = (Scope, Setting, Value)>) -> Settings {
    let mut settings = Settings::new();
    for (scope, setting, value) in values {
        settings.set(scope, setting, value).unwrap();
    }
    settings
}

#[track_caller]
fn parse(format: Format, content: impl AsRef<[u8]>) -> Settings {
    format.parse(content).unwrap().settings
}

#[track_caller]
fn assert_refused(format: Format, content: impl AsRef<[u8]>, parts: &[&str]) {
    let message = format.parse(content).unwrap_err().to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is missing from: {message}");
    }
}

/// The key and value of each line of [`EVERY_PROPERTY`].
fn every_property() -> impl Iterator<Item = (&'static str, &'static str)> {
    EVERY_PROPERTY.lines().filter_map(|line| line.split_once('='))
}
