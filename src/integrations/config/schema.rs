//! Deserializes [`Settings`]: a `defaults` table, and tables under `group`, `command` and `pool` for each name.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::format::{Quoted, check_name};
use super::text::{self, invalid_value};
use crate::settings::{Scope, Setting, Settings, SettingsError, Value, ValueKind};

pub(super) const TABLES: [&str; 4] = ["defaults", "group", "command", "pool"];

pub(super) fn unknown_table(key: &str) -> SettingsError {
    let expected = "expected defaults, group.NAME, command.NAME or pool.NAME";
    SettingsError::new(format_args!("unknown table {}, {expected}", Quoted(key)))
}

/// Reads the layout of the TOML file from any self-describing format, so that settings can be a field of
/// your own configuration. Any value may be a string, such as `"8"`, `"true"` or `"250ms"`.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut settings = Self::new();
        TableVisitor { settings: &mut settings, position: Position::Root }.deserialize(deserializer)?;
        settings.check().map_err(de::Error::custom)?;
        Ok(settings)
    }
}

/// Where the deserializer is in the document.
enum Position {
    Root,
    /// Under `group`, `command` or `pool`, where keys are names.
    Names(fn(&str) -> Scope),
    Scope(Scope),
    /// Under a section, such as `timeout` in `timeout.duration`.
    Section(Scope, String),
    Value(Scope, Setting),
}

impl Position {
    fn child(&self, key: &str) -> Result<Self, SettingsError> {
        Ok(match self {
            Self::Root => match key {
                "defaults" => Self::Scope(Scope::Defaults),
                "group" => Self::Names(Scope::group),
                "command" => Self::Names(Scope::command),
                "pool" => Self::Names(Scope::pool),
                "hystrix" => return Err(SettingsError::new("expected TOML, but found a key of Hystrix's properties")),
                _ => return Err(unknown_table(key)),
            },
            Self::Names(scope) => Self::Scope(scope(check_name(key)?)),
            Self::Scope(scope) if Setting::ALL.iter().any(|setting| setting.section() == key) => {
                Self::Section(scope.clone(), key.to_owned())
            }
            Self::Scope(scope) if key.contains('.') => Self::value(scope, key)?,
            Self::Scope(scope @ Scope::Pool(_)) => Self::value(scope, &format!("pool.{key}"))?,
            Self::Scope(scope @ Scope::Defaults) => Self::value(scope, key)?,
            Self::Scope(scope) => Self::value(scope, key).map_err(|error| {
                SettingsError::new(format_args!("{error} (if it is part of a name with dots, put the name in quotes)"))
            })?,
            Self::Section(scope, section) => Self::value(scope, &format!("{section}.{key}"))?,
            Self::Value(scope, setting) => return Err(setting.refuse("a table").at(scope)),
        })
    }

    fn value(scope: &Scope, name: &str) -> Result<Self, SettingsError> {
        name.parse().map(|setting| Self::Value(scope.clone(), setting)).map_err(|error: SettingsError| error.at(scope))
    }
}

/// Validates a key during deserialization, so that the format's parser can add the position of a bad key.
impl<'de> DeserializeSeed<'de> for &Position {
    type Value = Position;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Position, D::Error> {
        self.child(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

struct TableVisitor<'a> {
    settings: &'a mut Settings,
    position: Position,
}

impl TableVisitor<'_> {
    fn set<E: de::Error>(
        self,
        found: de::Unexpected<'_>,
        value: impl FnOnce(Setting) -> Result<Value, SettingsError>,
    ) -> Result<(), E> {
        let Position::Value(scope, setting) = self.position else { return Err(E::invalid_type(found, &self)) };
        if self.settings.get(scope.clone(), setting).is_some() {
            return Err(E::custom(format_args!("{scope}: `{setting}` is given twice")));
        }
        let value = value(setting).map_err(|error| E::custom(error.at(&scope)))?;
        self.settings.set(scope, setting, value).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for TableVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for TableVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.position {
            Position::Root | Position::Names(_) => f.write_str("a table"),
            Position::Scope(scope) => write!(f, "a table of settings for {scope}"),
            Position::Section(scope, section) => write!(f, "a table of `{section}.*` settings for {scope}"),
            Position::Value(scope, setting) => write!(f, "{} for `{setting}` of {scope}", setting.kind()),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if let Position::Value(..) = self.position {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }
        while let Some(position) = map.next_key_seed(&self.position)? {
            map.next_value_seed(TableVisitor { settings: self.settings, position })?;
        }
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<(), E> {
        self.set(de::Unexpected::Bool(flag), |setting| {
            // Some YAML parsers turn `off` into `false`.
            let is_off = !flag && setting.is_optional() && setting.kind() != ValueKind::Flag;
            Ok(if is_off { Value::Off } else { flag.into() })
        })
    }

    fn visit_u64<E: de::Error>(self, count: u64) -> Result<(), E> {
        self.set(de::Unexpected::Unsigned(count), |setting| match setting.kind() {
            ValueKind::Count(..) => Ok(Value::Count(count)),
            _ => Err(invalid_value(setting, count)),
        })
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        match u64::try_from(number) {
            Ok(count) => self.visit_u64(count),
            Err(_) => self.set(de::Unexpected::Signed(number), |setting| Err(invalid_value(setting, number))),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.set(de::Unexpected::Str(text), |setting| text::value(setting, text))
    }

    /// In YAML, an empty table is a null.
    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        if let Position::Value(..) = self.position { Err(E::invalid_type(de::Unexpected::Unit, &self)) } else { Ok(()) }
    }
}
