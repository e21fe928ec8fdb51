//! A timeline as plain lists, as the page takes it and a checkpoint of version 1 holds it.

use serde::{Deserialize, Serialize, Serializer};

use super::buckets::{Calls, Point};
use memtrace_format::source;
use memtrace_format::space::SpaceId;

/// Memory, its owners and scopes up to some moment, thinned.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Past {
    /// One for each path. A [`Point`] names its path by its place here.
    pub lanes: Vec<Lane>,
    /// One for each space.
    pub lines: Vec<Line>,
    /// One for each space whose owners are known.
    #[serde(default)]
    pub owners: Vec<Ownership>,
}

/// The calls with one path.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lane {
    /// The path.
    pub path: String,
    /// Its calls, in order.
    pub bars: Vec<Calls>,
}

/// The level of one space.
#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    /// The space.
    pub space: SpaceId,
    /// Its levels, in order.
    pub points: Vec<Point>,
    /// What its pool or its cache had taken, in order.
    #[serde(default)]
    pub reserved: Vec<Point>,
    /// The longest stretch of time whose readings were merged, or 0 if all are there.
    #[serde(default)]
    pub stretch_ns: u64,
}

/// Who held one space over time.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ownership {
    /// The space.
    pub space: SpaceId,
    /// A snapshot's portion names its owner by its place here.
    pub names: Vec<Name>,
    /// In order.
    pub snapshots: Vec<Snapshot>,
}

/// An owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Name {
    /// It is empty outside scopes.
    pub path: String,
    /// `src/model.rs:41`.
    pub source: Option<String>,
}

impl Name {
    pub(super) fn new(path: &str, source: Option<(&str, u32)>) -> Self {
        Self { path: path.to_owned(), source: source.map(|(file, line)| source::place(file, line)) }
    }
}

/// Who held a space at one moment. Like a [`Point`], it is written as an array.
#[derive(Debug, Deserialize)]
pub struct Snapshot {
    /// When.
    pub at_ns: u64,
    /// The level.
    pub bytes: u64,
    /// Where the owners are known from.
    pub basis: Basis,
    /// The largest owners, in falling order. Smaller ones hold the rest of the level.
    pub portions: Vec<Portion>,
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.at_ns, self.bytes, self.basis, &self.portions).serialize(serializer)
    }
}

/// Where a snapshot's owners are known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The recorder read them.
    Sample,
    /// They were kept at the highest point, whose time is only roughly known.
    Peak,
    /// They were read when an allocation failed.
    Refusal,
}

/// What one owner held.
#[derive(Debug, Deserialize)]
pub struct Portion<Owner = usize> {
    /// Which owner.
    pub owner: Owner,
    /// What it held.
    pub bytes: u64,
    /// Whether that is not exact.
    pub estimated: bool,
}

impl Serialize for Portion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.owner, self.bytes, self.estimated).serialize(serializer)
    }
}
