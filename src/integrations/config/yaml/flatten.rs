//! Flattens each YAML document into full dotted keys and their values, as Spring does.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use crate::integrations::config::format::{MAX_SIZE, Quoted, parser_error};
use crate::integrations::config::pair::Pair;
use crate::settings::SettingsError;

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 100_000;
/// The size limit of all keys and values, after aliases are expanded and each key is written out in full.
const MAX_EXPANDED: usize = 8 * MAX_SIZE;

pub(super) fn documents(text: &str) -> Result<Vec<Vec<Pair>>, SettingsError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_EXPANDED,
            // It is normal for every command to share one anchor, and the limits above already bound alias expansion.
            enforce_alias_anchor_ratio: false,
        },
        // Whether `off` or `n` is a boolean depends on the setting, so they stay text here.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    let roots: Vec<Node> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        if error.original_error().budget_breach().is_some() {
            return too_large();
        }
        parser_error(&error.render_with_formatter(&UserMessageFormatter))
    })?;
    let mut budget = MAX_EXPANDED;
    let flatten = |root| {
        let mut pairs = Vec::new();
        match root {
            Node::Map(_) => root.flatten("", 1, &mut pairs, &mut budget)?,
            Node::Text(text) if text.is_empty() => {}
            Node::Text(text) => return Err(not_keys(Quoted(&text))),
            Node::List(_) => return Err(not_keys("a list")),
        }
        Ok(pairs)
    };
    roots.into_iter().map(flatten).collect()
}

fn not_keys(found: impl fmt::Display) -> SettingsError {
    SettingsError::new(format_args!("expected lines like `key: value`, but found {found}"))
}

fn too_large() -> SettingsError {
    SettingsError::new(format_args!(
        "too large or too deep with its aliases replaced, expected at most {MAX_DEPTH} levels, {MAX_NODES} nodes \
         and {MAX_EXPANDED} bytes"
    ))
}

enum Node {
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Spanned<String>, Node)>),
}

impl Node {
    fn flatten(self, key: &str, line: usize, pairs: &mut Vec<Pair>, budget: &mut usize) -> Result<(), SettingsError> {
        *budget = budget.checked_sub(key.len()).ok_or_else(too_large)?;
        match self {
            Self::Text(text) => pairs.push(Pair::new(Some(line), key, &text)),
            Self::List(items) => {
                for (index, item) in items.into_iter().enumerate() {
                    item.flatten(&format!("{key}[{index}]"), line, pairs, budget)?;
                }
            }
            Self::Map(entries) => {
                let dot = if key.is_empty() { "" } else { "." };
                for (part, node) in entries {
                    node.flatten(&format!("{key}{dot}{}", part.value), part.defined.line() as usize, pairs, budget)?;
                }
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a mapping")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.to_owned()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.visit_str("")
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Node, E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Node, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Node, E> {
        self.visit_str(&number.to_string())
    }

    /// Keeps the decimal point, so that `2.000` is refused as a count and not read as 2.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Node, E> {
        self.visit_str(&format!("{number:?}"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
