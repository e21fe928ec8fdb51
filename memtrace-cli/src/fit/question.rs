//! What the user asks.

use std::str::FromStr;

use anyhow::{Result, ensure};
use memtrace::FieldValue;
use serde::Serialize;

use super::limit::Limit;

/// A longer text is told from others by its start.
const MAX_TEXT_BYTES: usize = 256;

#[derive(Debug, clap::Args)]
pub struct Question {
    /// The path of the scope whose peak must fit, as the report shows it.
    #[arg(long, value_name = "PATH")]
    pub scope: String,
    /// The field to find the largest value of. It is on the scope, or on a call around it.
    #[arg(long, value_name = "FIELD")]
    pub by: String,
    /// Hold another field at a value. One such value may be a number that was never recorded.
    #[arg(long, value_name = "FIELD=VALUE")]
    pub at: Vec<Held>,
    /// Let another field vary, and go by the highest peak among its values.
    #[arg(long, value_name = "FIELD")]
    pub ignore: Vec<String>,
    /// A size such as 80GiB, or a share of the recorded limit such as 90% [default: 100%]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    pub limit: Option<Limit>,
    /// Which memory [default: the first to run out; for a --limit that is a size, the one that grows most]
    #[arg(long, value_enum, ignore_case = true)]
    pub resource: Option<Kind>,
    /// Which device, such as cuda:1 [default: chosen in the same way]
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
}

impl Question {
    /// Refuses options that contradict each other.
    pub fn check(&self) -> Result<()> {
        let names: Vec<_> = self.fields().chain(self.ignore.iter().map(String::as_str)).collect();
        for (index, name) in names.iter().enumerate() {
            ensure!(!names[..index].contains(name), "`{name}` is named twice: keep one option");
        }
        ensure!(
            self.device.is_none() || matches!(self.resource, None | Some(Kind::Vram)),
            "--device goes only with --resource vram"
        );
        Ok(())
    }

    /// The fields that make a call's setting: `by`, then those that are held.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        [self.by.as_str()].into_iter().chain(self.at.iter().map(|held| held.field.as_str()))
    }
}

/// The memory that can be asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Heap,
    Rss,
    Vram,
}

/// One `--at`.
#[derive(Clone, Debug, Serialize)]
pub struct Held {
    pub field: String,
    pub value: Value,
}

impl FromStr for Held {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (field, value) = (text.split_once('='))
            .filter(|(field, _)| !field.trim().is_empty())
            .ok_or("write a field and its value, as in context=1024")?;
        Ok(Self { field: field.trim().to_owned(), value: Value::of_text(value) })
    }
}

/// A field's value. `8`, `8.0` and `"8"` are the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// The bits of a finite `f64` that is not negative, which are ordered as the numbers are.
    Size(u64),
    Other(String),
}

impl Value {
    pub fn of(value: &FieldValue) -> Self {
        Self::of_text(&value.to_string())
    }

    pub fn of_size(size: f64) -> Self {
        Self::Size(size.abs().to_bits())
    }

    fn of_text(text: &str) -> Self {
        match text.trim().parse() {
            Ok(size) if (0.0..=u64::MAX as f64).contains(&size) => Self::of_size(size),
            _ => Self::Other(text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()),
        }
    }

    pub fn size(&self) -> Option<f64> {
        match self {
            Self::Size(bits) => Some(f64::from_bits(*bits)),
            Self::Other(_) => None,
        }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Size(bits) => f64::from_bits(*bits).fmt(f),
            Self::Other(text) => text.fmt(f),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.size() {
            Some(size) if size.fract() == 0.0 => serializer.serialize_u64(size as u64),
            Some(size) => serializer.serialize_f64(size),
            None => serializer.collect_str(self),
        }
    }
}
