//! The table of deliberate differences, and the verdict on one scenario.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::player::{self, Replay};
use super::record::{self, Record};
use super::scenario::{self, Scenario};
use super::stack::Order;

#[derive(Deserialize)]
pub struct Difference {
    reason: String,
    /// A key that the reader of properties must report as having no effect.
    reports: Option<String>,
    #[serde(default)]
    order: Order,
    #[serde(flatten)]
    ours: Record,
}

pub struct Differences(Vec<(Scenario, Difference)>);

pub enum Verdict {
    Matches,
    DiffersOnPurpose,
}

impl Differences {
    pub fn listed() -> Self {
        let mut table: BTreeMap<String, Difference> =
            toml::from_str(include_str!("data/hystrix-differences.toml")).unwrap();
        let listed = scenario::recorded().into_iter().filter_map(|scenario| {
            let difference = table.remove(&scenario.name)?;
            Some((scenario, difference))
        });
        let listed = Self(listed.collect());
        assert!(table.is_empty(), "no such scenarios: {:?}", table.keys());
        listed
    }

    pub fn reasons(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(scenario, difference)| (&*scenario.name, &*difference.reason))
    }

    /// An entry excuses only the very scenario that was recorded, not another of the same name.
    pub fn of(&self, scenario: &Scenario) -> Option<&Difference> {
        self.0.iter().find(|(recorded, _)| recorded == scenario).map(|(_, difference)| difference)
    }

    pub fn judge(&self, scenario: &Scenario) -> Result<Verdict, Vec<String>> {
        let (hystrix, difference) = (record::of_hystrix(scenario), self.of(scenario));
        let order = difference.map(|difference| difference.order).unwrap_or_default();
        let replay = player::replay(scenario, order).map_err(|error| vec![error.to_string()])?;
        let (verdict, faults) = match difference {
            None => (Verdict::Matches, record::compare(&hystrix, &replay.record)),
            Some(difference) => (Verdict::DiffersOnPurpose, difference.faults(&hystrix, &replay)),
        };
        if faults.is_empty() { Ok(verdict) } else { Err(faults) }
    }
}

impl Difference {
    fn faults(&self, hystrix: &Record, replay: &Replay) -> Vec<String> {
        let expected = hystrix.clone().into_iter().chain(self.ours.clone()).collect();
        let mut faults = record::compare(&expected, &replay.record);

        let unlike_hystrix = record::compare(hystrix, &replay.record);
        let is_as_hystrix = |step: &&String| !unlike_hystrix.iter().any(|fault| fault.starts_with(&format!("{step}:")));
        faults
            .extend(self.ours.keys().filter(is_as_hystrix).map(|step| format!("{step}: listed, but does not differ")));
        match &self.reports {
            Some(key) if !replay.ignored_keys.contains(key) => faults.push(format!("{key} was not reported")),
            None if self.ours.is_empty() => faults.push("listed with no result of its own".into()),
            _ => {}
        }
        faults
    }
}
