//! The values of the `fields(...)` option.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use serde::de::{self, MapAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::units::shortened;

/// A scope's own fields, in the order that they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(#[doc(hidden)] pub Vec<(Cow<'static, str>, FieldValue)>);

impl Fields {
    /// The value of the field with this name.
    pub fn get(&self, name: &str) -> Option<&FieldValue> {
        self.iter().find_map(|(field, value)| (field == name).then_some(value))
    }

    /// Each field's name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &FieldValue)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Cuts each text to its share of `max_bytes`.
    #[doc(hidden)]
    pub fn shorten(&mut self, max_bytes: usize) {
        let share = max_bytes / self.0.len().max(1);
        for (_, value) in &mut self.0 {
            if let FieldValue::Text(text) = value {
                *text = shortened(text, share).into_owned();
            }
        }
    }

    /// The fields of the calls around this one, then its own. An inner field hides an outer namesake.
    #[inline(never)]
    #[must_use]
    #[doc(hidden)]
    pub fn inside(&self, outer: Option<&Self>) -> Self {
        let outer = outer.iter().flat_map(|outer| &outer.0);
        let shown = outer.filter(|(name, _)| self.get(name).is_none());
        Self(shown.chain(&self.0).cloned().collect())
    }
}

/// A field's value. Those written with `%` or `?` are text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum FieldValue {
    /// A `bool`.
    Bool(bool),
    /// An integer that fits an `i64`, whatever its type was.
    Int(i64),
    /// An integer above `i64::MAX`.
    UInt(u64),
    /// A float.
    Float(f64),
    /// A string, or anything else as it was formatted.
    Text(String),
}

impl FieldValue {
    /// Its value, if it is a finite number.
    #[doc(hidden)]
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::UInt(number) => Some(number as f64),
            Self::Float(number) => Some(number).filter(|it| it.is_finite()),
            _ => None,
        }
    }

    /// JSON has one kind of integer, so a value has one variant, before and after a recording.
    #[doc(hidden)]
    pub fn unsigned(value: u64) -> Self {
        i64::try_from(value).map_or(Self::UInt(value), Self::Int)
    }
}

impl Display for FieldValue {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::UInt(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Serialize for FieldValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(value) => value.serialize(serializer),
            Self::Int(value) => value.serialize(serializer),
            Self::UInt(value) => value.serialize(serializer),
            Self::Float(value) if value.is_finite() => value.serialize(serializer),
            // JSON would make `null` of a NaN loss, which is the one that people look for.
            Self::Float(_) | Self::Text(_) => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Fields;

            fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
                f.write_str("a map of fields")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Fields)
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}

impl<'de> Deserialize<'de> for FieldValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde_json::Value;

        Ok(match Value::deserialize(deserializer)? {
            Value::Bool(value) => Self::Bool(value),
            Value::String(text) => Self::Text(text),
            other => (other.as_i64().map(Self::Int))
                .or_else(|| other.as_u64().map(Self::UInt))
                .or_else(|| other.as_f64().map(Self::Float))
                // A later release may write richer values; they stay readable.
                .unwrap_or_else(|| Self::Text(other.to_string())),
        })
    }
}
