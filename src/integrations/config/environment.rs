//! Settings from environment variables.

use std::{env, thread};

use super::pair::Pair;
use super::properties::{self, PoolKeys};
use super::reloader::NO_EFFECT_CHECK_PERIOD;
use super::text;
use crate::command::registry::Registry;
use crate::settings::{Ignored, Scope, Setting, SettingsError, variable_form};

/// How many times to check for settings that have no effect, while the application builds its layers.
const NO_EFFECT_CHECKS: usize = 12;

impl Registry {
    /// Applies the environment variables that start with `prefix` and an underscore.
    ///
    /// After the prefix comes the setting's full key in capitals, with `_` for every character that is not a letter
    /// or a digit. With the prefix `HYSTRIX`:
    ///
    /// ```sh
    /// HYSTRIX_DEFAULTS_TIMEOUT_DURATION=2s
    /// HYSTRIX_COMMAND_USER_SERVICE_BREAKER_FORCE_OPEN=true    # for "user-service"
    /// HYSTRIX_POOL_DB_THREADS=16
    /// HYSTRIX_COMMAND_DEFAULT_CIRCUITBREAKER_ENABLED=false    # Hystrix's key, as Spring writes it
    /// ```
    ///
    /// The variables become a [source](Self::source) named `env:PREFIX`. Later sources override earlier ones, so call
    /// this after [`watch_file`](Self::watch_file) if the environment should win. An empty variable is skipped. A
    /// variable that names no setting is listed by [`settings_report`](Self::settings_report).
    ///
    /// # Errors
    ///
    /// Fails if a value is not valid. Nothing is applied in that case.
    pub fn load_env(&self, prefix: &str) -> Result<(), SettingsError> {
        let prefix = prefix.trim_end_matches('_');
        let (source, start) = (self.source(&format!("env:{prefix}")), variable_form(prefix) + "_");
        let variables =
            env::vars_os().map(|(key, text)| Pair::new(None, &key.to_string_lossy(), &text.to_string_lossy()));
        let mut variables: Vec<_> = variables.filter(|pair| !pair.text.is_empty()).collect();
        variables.sort_by(|one, other| one.key.cmp(&other.key));

        let (mut hystrix_pairs, mut own_pairs, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for pair in variables {
            let variable = variable_form(&pair.key);
            let Some(rest) = variable.strip_prefix(&start) else { continue };
            if let Some(key) = properties::from_variable(rest) {
                hystrix_pairs.push(Pair { key, ..pair });
            } else if let Some((scope, setting)) = look_up(rest) {
                own_pairs.push((pair, scope, setting));
            } else {
                let likely = likely(rest).map(|rest| format!("{start}{rest}"));
                unknown.push(Ignored { likely, ..pair.ignored("it names no setting") });
            }
        }
        let mut document =
            properties::interpret(&hystrix_pairs, &PoolKeys::default()).map_err(|error| error.at(source.name()))?;
        for (pair, scope, setting) in own_pairs {
            let inserted =
                text::value(setting, &pair.text).and_then(|value| document.settings.set(scope, setting, value));
            inserted.map_err(|error| pair.locate(error).at(source.name()))?;
        }
        document.ignored.extend(unknown);

        source.use_variable_names();
        let has_settings = !document.settings.is_empty();
        source.apply(document.settings)?;
        source.set_ignored(&document.ignored);
        if has_settings {
            self.spawn_no_effect_checks();
        }
        Ok(())
    }

    /// Logs settings that turn out to have no effect. A watch does this for files, but the environment has no watch.
    fn spawn_no_effect_checks(&self) {
        let registry = self.clone();
        // If no thread can start, only those log lines are lost.
        let _ = thread::Builder::new().name("settings-review".into()).spawn(move || {
            for _ in 0..NO_EFFECT_CHECKS {
                thread::sleep(NO_EFFECT_CHECK_PERIOD);
                registry.settings_report();
            }
        });
    }
}

/// Returns each setting with the suffixes that name it in a variable of this table.
fn suffixes(table: &str) -> impl Iterator<Item = (String, Setting)> {
    Setting::ALL.iter().flat_map(move |&setting| {
        let short = setting.name().strip_prefix("pool.").filter(|_| table == "POOL");
        short.into_iter().chain([setting.name()]).map(move |name| (variable_form(name), setting))
    })
}

/// Splits a variable into its scope and setting. A name may contain underscores too, so the longest matching setting
/// wins.
fn look_up(variable: &str) -> Option<(Scope, Setting)> {
    let (table, rest) = variable.split_once('_')?;
    let scope = match table {
        "DEFAULTS" => {
            return suffixes(table).find(|(suffix, _)| suffix == rest).map(|(_, setting)| (Scope::Defaults, setting));
        }
        "GROUP" => Scope::group,
        "COMMAND" => Scope::command,
        "POOL" => Scope::pool,
        _ => return None,
    };
    let fits =
        suffixes(table).filter_map(|(suffix, setting)| Some((rest.strip_suffix(&suffix)?.strip_suffix('_')?, setting)));
    fits.min_by_key(|(name, _)| name.len()).map(|(name, setting)| (scope(name), setting))
}

/// Returns the most similar variable that names a setting, if it is at most two edits away.
fn likely(variable: &str) -> Option<String> {
    let (given, rest) = variable.split_once('_').filter(|_| variable.len() <= 300)?;
    let table =
        ["DEFAULTS", "GROUP", "COMMAND", "POOL"].into_iter().min_by_key(|table| strsim::osa_distance(table, given))?;
    let names = rest.match_indices('_').map(|(at, _)| &rest[..=at]).chain([""]);
    let guesses = names.flat_map(|name| suffixes(table).map(move |(suffix, _)| format!("{table}_{name}{suffix}")));
    let near = guesses.filter(|guess| guess.len().abs_diff(variable.len()) <= 2);
    let valid = near.map(|guess| (strsim::osa_distance(&guess, variable), guess));
    valid.filter(|(distance, guess)| *distance <= 2 && look_up(guess).is_some()).min().map(|(_, guess)| guess)
}
