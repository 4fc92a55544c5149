//! Settings from environment variables.

use std::{env, thread};

use super::feed::REVIEW_PERIOD;
use super::pair::Pair;
use super::properties::{self, PoolKeys};
use super::text;
use crate::command::registry::Registry;
use crate::settings::{Ignored, Scope, Setting, SettingsError, variable_form};

/// How often the settings are reviewed while the application builds its layers.
const REVIEWS: usize = 12;

impl Registry {
    /// Applies the environment variables that start with `prefix` and an underscore.
    ///
    /// The rest of a variable is a whole key in capitals, with `_` for all but letters and digits. With the
    /// prefix `HYSTRIX`:
    ///
    /// ```sh
    /// HYSTRIX_DEFAULTS_TIMEOUT_DURATION=2s
    /// HYSTRIX_COMMAND_USER_SERVICE_BREAKER_FORCE_OPEN=true    # for "user-service"
    /// HYSTRIX_POOL_DB_THREADS=16
    /// HYSTRIX_COMMAND_DEFAULT_CIRCUITBREAKER_ENABLED=false    # Hystrix's key, as Spring writes it
    /// ```
    ///
    /// They become a [source](Self::source) named `env:` and the prefix, so call this after
    /// [`watch_file`](Self::watch_file) to let them win. An empty variable says nothing, and one that names no
    /// setting is listed by [`settings_report`](Self::settings_report).
    ///
    /// # Errors
    ///
    /// If a value is not valid. Nothing is applied then.
    pub fn load_env(&self, prefix: &str) -> Result<(), SettingsError> {
        let prefix = prefix.trim_end_matches('_');
        let (source, start) = (self.source(&format!("env:{prefix}")), variable_form(prefix) + "_");
        let variables =
            env::vars_os().map(|(key, text)| Pair::new(None, &key.to_string_lossy(), &text.to_string_lossy()));
        let mut variables: Vec<_> = variables.filter(|pair| !pair.text.is_empty()).collect();
        variables.sort_by(|one, other| one.key.cmp(&other.key));

        let (mut theirs, mut ours, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for pair in variables {
            let variable = variable_form(&pair.key);
            let Some(rest) = variable.strip_prefix(&start) else { continue };
            if let Some(key) = properties::from_variable(rest) {
                theirs.push(Pair { key, ..pair });
            } else if let Some((scope, setting)) = look_up(rest) {
                ours.push((pair, scope, setting));
            } else {
                let likely = likely(rest).map(|rest| format!("{start}{rest}"));
                unknown.push(Ignored { likely, ..pair.ignored("it names no setting") });
            }
        }
        let mut document =
            properties::interpret(&theirs, &PoolKeys::default()).map_err(|error| error.at(source.name()))?;
        for (pair, scope, setting) in ours {
            let entered =
                text::value(setting, &pair.text).and_then(|value| document.settings.set(scope, setting, value));
            entered.map_err(|error| pair.locate(error).at(source.name()))?;
        }
        document.ignored.extend(unknown);

        source.use_variable_names();
        let needs_review = !document.settings.is_empty();
        source.apply(document.settings)?;
        source.set_ignored(&document.ignored);
        if needs_review {
            self.review_for_a_while();
        }
        Ok(())
    }

    /// No watch follows the environment, so this logs what turns out to have no effect.
    fn review_for_a_while(&self) {
        let registry = self.clone();
        // If no thread can start, only those log lines are lost.
        let _ = thread::Builder::new().name("settings-review".into()).spawn(move || {
            for _ in 0..REVIEWS {
                thread::sleep(REVIEW_PERIOD);
                registry.settings_report();
            }
        });
    }
}

/// How a variable may end, for each setting of this table.
fn endings(table: &str) -> impl Iterator<Item = (String, Setting)> {
    Setting::ALL.iter().flat_map(move |&setting| {
        let short = setting.name().strip_prefix("pool.").filter(|_| table == "POOL");
        short.into_iter().chain([setting.name()]).map(move |name| (variable_form(name), setting))
    })
}

/// Names hold underscores too, so the longest setting that fits is the one meant.
fn look_up(variable: &str) -> Option<(Scope, Setting)> {
    let (table, rest) = variable.split_once('_')?;
    let scope = match table {
        "DEFAULTS" => {
            return endings(table).find(|(ending, _)| ending == rest).map(|(_, setting)| (Scope::Defaults, setting));
        }
        "GROUP" => Scope::group,
        "COMMAND" => Scope::command,
        "POOL" => Scope::pool,
        _ => return None,
    };
    let fits =
        endings(table).filter_map(|(ending, setting)| Some((rest.strip_suffix(&ending)?.strip_suffix('_')?, setting)));
    fits.min_by_key(|(name, _)| name.len()).map(|(name, setting)| (scope(name), setting))
}

/// The nearest variable that does name a setting, if it is two edits away at most.
fn likely(variable: &str) -> Option<String> {
    let (given, rest) = variable.split_once('_').filter(|_| variable.len() <= 300)?;
    let table =
        ["DEFAULTS", "GROUP", "COMMAND", "POOL"].into_iter().min_by_key(|table| strsim::osa_distance(table, given))?;
    let names = rest.match_indices('_').map(|(at, _)| &rest[..=at]).chain([""]);
    let guesses = names.flat_map(|name| endings(table).map(move |(ending, _)| format!("{table}_{name}{ending}")));
    let near = guesses.filter(|guess| guess.len().abs_diff(variable.len()) <= 2);
    let valid = near.map(|guess| (strsim::osa_distance(&guess, variable), guess));
    valid.filter(|(distance, guess)| *distance <= 2 && look_up(guess).is_some()).min().map(|(_, guess)| guess)
}
