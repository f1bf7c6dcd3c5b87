//! Reads the TOML of settings and levels, so that a mistake comes back with its line and likely
//! fix.

use std::ops::Range;

use serde::{
    Serialize,
    de::{DeserializeOwned, IntoDeserializer},
};
use toml::{
    Spanned, Table, Value,
    de::{DeTable, DeValue},
};

use crate::error::{Error, Result};
use crate::text::printable;

/// The most characters that an error repeats of a wrong name.
const MAX_NAME: usize = 64;
/// The most characters in an error's message.
const MAX_MESSAGE: usize = 500;

/// The text of a file, which turns the spans of its values into errors with lines.
pub(crate) struct TomlFile<'a> {
    /// This is the whole file, less any byte order mark.
    text: &'a str,
    /// Errors call the file this.
    path: &'a str,
}

impl<'a> TomlFile<'a> {
    pub fn new(text: &'a str, path: &'a str) -> Self {
        Self {
            text: text.trim_start_matches('\u{feff}'),
            path,
        }
    }

    /// The top table, less its `version`, which must not be after `newest`. No version is version
    /// 1.
    pub fn parse(&self, newest: i64) -> Result<Spanned<DeTable<'a>>> {
        let mut table =
            DeTable::parse(self.text).map_err(|error| self.error(error.span(), error.message()))?;
        if let Some(version) = table.get_mut().remove("version") {
            let span = version.span();
            let version: i64 = self.read(version)?;
            if !(1..=newest).contains(&version) {
                let message = format!(
                    "this file has version {version}, \
                     but this Greenroom reads up to version {newest}"
                );
                return Err(self.error(Some(span), &message));
            }
        }
        Ok(table)
    }

    /// The whole file, with the defaults for whatever it leaves out, at any depth.
    pub fn read_versioned<T: Default + Serialize + DeserializeOwned>(
        &self,
        newest: i64,
    ) -> Result<T> {
        let table = self.parse(newest)?;
        let top = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        let overrides = self.overrides::<T>(top)?;
        overridden(&T::default(), &overrides)
    }

    /// A table that sets some of the keys of a `T`.
    pub fn overrides<T: Default + Serialize>(&self, value: Spanned<DeValue<'a>>) -> Result<Table> {
        let defaults = Value::Table(table_of(&T::default())?);
        self.conform(&value, &defaults, "the table")?;
        self.read(value)
    }

    /// Checks `value` against the keys and types of `like`. `30.0` passes as a whole number. `key`
    /// is what an error calls the value.
    fn conform(&self, value: &Spanned<DeValue<'a>>, like: &Value, key: &str) -> Result {
        let span = value.span();
        let expected = match (value.get_ref(), like) {
            (DeValue::Table(table), Value::Table(like)) => {
                for (name, value) in table.iter() {
                    let Some(like) = like.get(name.get_ref().as_ref()) else {
                        return Err(self.unknown("key", name, like.keys().map(String::as_str)));
                    };
                    self.conform(value, like, &format!("`{}`", name.get_ref()))?;
                }
                return Ok(());
            }
            (DeValue::Integer(_) | DeValue::Float(_), Value::Float(_))
            | (DeValue::Boolean(_), Value::Boolean(_)) => {
                return Ok(());
            }
            (DeValue::Integer(_) | DeValue::Float(_), Value::Integer(_)) => {
                let number: f64 = self.read(value.clone())?;
                if number.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(&number) {
                    return Ok(());
                }
                "a whole number from 0 to 4294967295"
            }
            (_, Value::Table(_)) => "a table",
            (_, Value::Boolean(_)) => "true or false, without quotes",
            _ => "a number, without quotes or a unit",
        };
        Err(self.error(Some(span), &format!("{key} must be {expected}")))
    }

    /// One value as a `T`.
    pub fn read<T: DeserializeOwned>(&self, value: Spanned<DeValue<'a>>) -> Result<T> {
        let span = value.span();
        T::deserialize(value.into_deserializer()).map_err(|error: toml::de::Error| {
            self.error(error.span().or(Some(span)), error.message())
        })
    }

    /// The error for a name that is none of `known`, with the closest of those.
    pub fn unknown<'k>(
        &self,
        what: &str,
        name: &Spanned<impl AsRef<str>>,
        known: impl Iterator<Item = &'k str>,
    ) -> Error {
        let known: Vec<_> = known.collect();
        let wrong = printable(name.get_ref().as_ref(), MAX_NAME);
        let likeness =
            |known: &str| strsim::jaro_winkler(&known.to_lowercase(), &wrong.to_lowercase());
        let closest = known
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let fix = match closest {
            Some(closest) if likeness(closest) > 0.8 => format!("did you mean `{closest}`?"),
            Some(_) => format!("use one of: {}", known.join(", ")),
            None => "there are none to choose from".into(),
        };
        self.error(
            Some(name.span()),
            &format!("unknown {what} `{wrong}`; {fix}"),
        )
    }

    /// An error at a dotted key, or at as much of it as the file has.
    pub fn error_at_key(&self, key: &str, message: &str) -> Error {
        let top = DeTable::parse(self.text).ok();
        let mut table = top.as_ref().map(Spanned::get_ref);
        let mut span = None;
        for part in key.split('.') {
            let Some((name, value)) = table.and_then(|table| table.get_key_value(part)) else {
                break;
            };
            table = value.get_ref().as_table();
            span = Some(name.span());
        }
        self.error(span, message)
    }

    /// An error at the line on which `span` starts.
    pub fn error(&self, span: Option<Range<usize>>, message: &str) -> Error {
        let line = span.map(|span| {
            let before = self.text.bytes().take(span.start);
            1 + before.filter(|&byte| byte == b'\n').count()
        });
        Error::File {
            path: self.path.into(),
            line,
            message: printable(message.trim(), MAX_MESSAGE),
        }
    }
}

/// Every key of `settings`, with its value.
pub(crate) fn table_of(settings: &impl Serialize) -> Result<Table> {
    Table::try_from(settings)
        .map_err(|error| Error::Invalid(format!("a setting is out of range: {error}")))
}

/// `base`, with the keys that `overrides` sets.
pub(crate) fn overridden<T: Serialize + DeserializeOwned>(
    base: &T,
    overrides: &Table,
) -> Result<T> {
    let mut table = table_of(base)?;
    merge(&mut table, overrides);
    table
        .try_into()
        .map_err(|error| Error::Invalid(format!("a setting is out of range: {error}")))
}

/// Sets in `base` each key that `overrides` has, at any depth.
fn merge(base: &mut Table, overrides: &Table) {
    for (key, value) in overrides {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(overrides)) => merge(base, overrides),
            // A whole number may be written as `30.0`.
            (Some(Value::Integer(base)), Value::Float(whole)) => *base = *whole as i64,
            _ => {
                base.insert(key.clone(), value.clone());
            }
        }
    }
}
