//! Expands `${key}` and `${key:default}` in a value, as Spring and Archaius do.

use std::collections::HashMap;
use std::env;

use crate::integrations::config::format::Quoted;
use crate::integrations::config::pair::Pair;
use crate::settings::{SettingsError, variable_form};

/// The most placeholders that may be expanded for one value, nested ones included.
const MAX_STEPS: usize = 32;
/// The longest text that one placeholder may expand to, in bytes.
const MAX_LENGTH: usize = 1_024;

pub(crate) struct Placeholders<'a>(HashMap<&'a str, &'a str>);

impl<'a> Placeholders<'a> {
    pub(crate) fn new(pairs: &'a [Pair]) -> Self {
        Self(pairs.iter().map(|pair| (pair.key.as_str(), pair.text.as_str())).collect())
    }

    pub(crate) fn expand(&self, text: &str) -> Result<String, SettingsError> {
        self.expand_within(text, &mut { MAX_STEPS })
    }

    fn expand_within(&self, mut rest: &str, steps: &mut usize) -> Result<String, SettingsError> {
        let mut expanded = String::new();
        while let Some((before, inside, after)) = split(rest) {
            *steps = steps.checked_sub(1).ok_or_else(|| {
                SettingsError::new(format_args!("placeholders refer to themselves, or to over {MAX_STEPS} others"))
            })?;
            let (name, default) =
                find_outside_braces(inside, ':').map_or((inside, None), |(name, rest)| (name, Some(rest)));
            let value = match (self.look_up(&self.expand_within(name, steps)?), default) {
                // Archaius reads `${env:NAME}` as the environment variable `NAME`.
                (None, Some(variable)) if name == "env" && env::var_os(variable).is_some() => env::var(variable).ok(),
                (value, _) => value.or(default.map(str::to_owned)),
            };
            let Some(value) = value.filter(|value| value.len() <= MAX_LENGTH) else {
                return Err(SettingsError::new(format_args!(
                    "expected {} to be a key here or an environment variable, of at most {MAX_LENGTH} bytes",
                    Quoted(name)
                )));
            };
            expanded.extend([before, self.expand_within(&value, steps)?.trim()]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// Looks in the environment first and then in the document, as Spring does. In the environment, `read.timeout`
    /// may be written `READ_TIMEOUT`.
    fn look_up(&self, name: &str) -> Option<String> {
        let variable = [name, &variable_form(name)].into_iter().find_map(|name| env::var(name).ok());
        variable.or_else(|| self.0.get(name).map(|&text| text.to_owned()))
    }
}

/// Returns the text before, inside and after the first placeholder.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    find_outside_braces(rest, '}').map(|(inside, after)| (before, inside, after))
}

/// Splits the text at the first `wanted` character that is not inside braces.
fn find_outside_braces(text: &str, wanted: char) -> Option<(&str, &str)> {
    let mut depth = 0_isize;
    let at = text.find(|character| {
        let is_found = depth == 0 && character == wanted;
        depth += isize::from(character == '{') - isize::from(character == '}');
        is_found
    })?;
    Some((&text[..at], &text[at + 1..]))
}
