//! The format of a scenario file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::record::Fields;

pub const RECORDED: &str = include_str!("data/hystrix-scenarios.json");

pub fn recorded() -> Vec<Scenario> {
    parse(RECORDED).unwrap()
}

pub fn parse(text: &str) -> Result<Vec<Scenario>, String> {
    #[derive(Deserialize)]
    struct File {
        scenarios: Vec<Scenario>,
    }
    let file: File = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    if file.scenarios.is_empty() { Err("the file has no scenarios".into()) } else { Ok(file.scenarios) }
}

pub type Properties = BTreeMap<String, Value>;

#[derive(Debug, Deserialize, PartialEq)]
pub struct Scenario {
    pub name: String,
    #[serde(default)]
    pub tags: Vec<String>,
    pub style: Style,
    #[serde(default)]
    pub properties: Properties,
    pub steps: Vec<Step>,
    #[serde(rename = "final")]
    pub last: Last,
    pub batch: Option<Batch>,
    #[serde(default)]
    pub observed_batches: Vec<Fields>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    Blocking,
    Async,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Step {
    pub at_ms: u64,
    #[serde(flatten)]
    pub op: Op,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    Call {
        work: Work,
        fallback: Option<Work>,
        repeat: Option<usize>,
        #[serde(flatten)]
        caller: Caller,
    },
    Submit {
        arg: String,
        #[serde(flatten)]
        caller: Caller,
    },
    Set {
        properties: Properties,
    },
    ClearCache {
        context: String,
        cache_key: String,
    },
    EndContext {
        context: String,
    },
    Check {
        observed: Fields,
    },
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Caller {
    pub id: String,
    pub context: Option<String>,
    pub cache_key: Option<String>,
    pub cancel_at_ms: Option<u64>,
    pub observed: Fields,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Last {
    pub at_ms: u64,
    pub observed: Fields,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub struct Work {
    pub ms: u64,
    pub result: Ending,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Ok,
    Fail,
    BadRequest,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Batch {
    pub scope: BatchScope,
    pub work: Work,
    pub fallback: Option<Work>,
    #[serde(default)]
    pub omit: Vec<String>,
    pub item_error: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum BatchScope {
    Request,
    Global,
}
