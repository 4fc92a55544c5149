//! Selects the documents of a Spring file that apply under the active profiles.

use std::collections::BTreeSet;
use std::env;

use crate::integrations::config::dotted::first_part;
use crate::integrations::config::pair::Pair;
use crate::integrations::config::properties::Placeholders;
use crate::settings::{Ignored, SettingsError};

/// The keys that restrict a document to profiles: the key since Spring Boot 2.4, and the older key.
const CONDITIONS: [&str; 2] = ["spring.config.activate.on-profile", "spring.profiles"];
const PLATFORM: &str = "spring.config.activate.on-cloud-platform";

/// Returns the pairs of the documents that apply, in order, and the Hystrix keys of the other documents.
pub(super) fn select(documents: Vec<Vec<Pair>>) -> Result<(Vec<Pair>, Vec<Ignored>), SettingsError> {
    let active = active_profiles(&documents);
    let (mut pairs, mut ignored) = (Vec::new(), Vec::new());
    for document in documents {
        let mut hystrix_pairs = document.iter().filter(|pair| first_part(&pair.key) == "hystrix").peekable();
        let reason = match is_active(&document, &active) {
            Err(error) if hystrix_pairs.peek().is_some() => return Err(error),
            _ if values(&document, PLATFORM).next().is_some() => {
                "its document is for a cloud platform, and none is detected here"
            }
            Ok(false) | Err(_) => "its document is for a Spring profile that is not active",
            Ok(true) => {
                pairs.extend(document);
                continue;
            }
        };
        ignored.extend(hystrix_pairs.map(|pair| pair.ignored(reason)));
    }
    Ok((pairs, ignored))
}

/// Returns the key's value, or its items if it is a list.
fn values<'a>(pairs: &'a [Pair], key: &'a str) -> impl Iterator<Item = &'a Pair> {
    let has_key =
        move |pair: &&Pair| pair.key.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('['));
    pairs.iter().filter(has_key).filter(|pair| !pair.text.is_empty())
}

fn conditions(document: &[Pair]) -> impl Iterator<Item = &Pair> {
    CONDITIONS.iter().flat_map(|key| values(document, key))
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty())
}

fn active_profiles(documents: &[Vec<Pair>]) -> BTreeSet<String> {
    let unconditional = documents.iter().filter(|document| conditions(document).next().is_none());
    let shared: Vec<_> = unconditional.clone().flatten().cloned().collect();
    let placeholders = Placeholders::new(&shared);
    let names = |key: &str| -> BTreeSet<_> {
        let latest = unconditional.clone().rfind(|document| values(document, key).next().is_some());
        let lists = latest.into_iter().flat_map(|document| values(document, key));
        let lists: Vec<_> = lists.filter_map(|pair| placeholders.expand(&pair.text).ok()).collect();
        lists.iter().flat_map(|list| split(list)).map(str::to_owned).collect()
    };
    let chosen = env::var("SPRING_PROFILES_ACTIVE").ok().filter(|list| !list.trim().is_empty());
    let mut active =
        chosen.map_or_else(|| names("spring.profiles.active"), |list| split(&list).map(str::to_owned).collect());
    active.extend(names("spring.profiles.include"));
    if active.is_empty() {
        active = names("spring.profiles.default");
    }
    if active.is_empty() {
        active.insert("default".into());
    }
    // The loop is bounded, because expanding each profile group searches the whole file.
    let mut unexpanded: Vec<_> = active.iter().cloned().collect();
    for _ in 0..100 {
        let Some(group) = unexpanded.pop() else { break };
        let members = names(&format!("spring.profiles.group.{group}"));
        unexpanded.extend(members.into_iter().filter(|member| active.insert(member.clone())));
    }
    active
}

/// Returns whether the document has no profile condition, or a condition that is met. Conditions look like `prod`,
/// `dev, test` or `prod & !eu`.
fn is_active(document: &[Pair], active: &BTreeSet<String>) -> Result<bool, SettingsError> {
    if let Some(pair) = conditions(document).find(|pair| pair.text.contains(['(', ')'])) {
        return Err(pair.locate(SettingsError::new("expected profiles joined by `,`, `|` or `&`, with no brackets")));
    }
    let is_met =
        |term: &str| term.strip_prefix('!').map_or(active.contains(term), |name| !active.contains(name.trim()));
    let mut choices = conditions(document).flat_map(|pair| pair.text.split([',', '|'])).peekable();
    Ok(choices.peek().is_none() || choices.any(|choice| choice.split('&').map(str::trim).all(is_met)))
}
