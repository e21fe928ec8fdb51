//! A timeline as plain lists, for a checkpoint to hold.

use serde::{Deserialize, Serialize};

use super::buckets::{Calls, Point};
use crate::analysis::space::Space;

/// Memory and scopes up to some moment, thinned.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Past {
    /// One for each path. A [`Point`] names its path by its place here.
    pub lanes: Vec<Lane>,
    /// One for each space.
    pub lines: Vec<Line>,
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
    pub space: Space,
    /// Its levels, in order.
    pub points: Vec<Point>,
}
