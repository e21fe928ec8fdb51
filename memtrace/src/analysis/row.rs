//! What is kept of all the reports with one path.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::floors::Floors;
use super::names::MethodRow;
use super::overview::ScopeStats;
use super::remains::Remains;
use super::totals::{MAX_TEXT_BYTES, Totals, VramPeak};
use crate::base::units::shortened;
use crate::model::report::Report;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) path: String,
    /// Where in `path` the scope's name starts. A name may have slashes of its own.
    name_at: usize,
    pub(super) file: String,
    pub(super) line: u32,
    /// The type whose method it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    self_type: Option<String>,
    pub(super) first_start_ns: u64,
    pub(super) totals: Totals,
    vram: VramPeak,
    pub(super) floors: Floors,
    pub(super) remains: Remains,
    /// When the latest of its calls with a whole census ended.
    pub(super) census_ns: Option<u64>,
}

impl Row {
    pub(super) fn is_sound(&self) -> bool {
        let outer = self.path.get(..self.name_at);
        outer.is_some_and(|outer| outer.is_empty() || outer.ends_with('/'))
            && self.totals.is_sound()
            && !self.totals.is_empty()
            && self.vram.is_sound()
            && self.floors.is_sound()
            && self.remains.is_sound()
    }

    pub(super) fn new(path: &str, name: &str) -> Self {
        let outer =
            path.strip_suffix(name).filter(|outer| outer.is_empty() || outer.ends_with('/'));
        let name_at = outer.map_or_else(|| path.rfind('/').map_or(0, |slash| slash + 1), str::len);
        Self { path: path.to_owned(), name_at, first_start_ns: u64::MAX, ..Self::default() }
    }

    pub(super) fn of(report: &Report) -> Self {
        let file = shortened(&report.file, MAX_TEXT_BYTES).into_owned();
        let self_type = report.self_type.as_ref().map(|it| shortened(it, MAX_TEXT_BYTES).into());
        Self { file, line: report.line, self_type, ..Self::new(&report.path, &report.scope) }
    }

    pub(super) fn parent_path(&self) -> Option<&str> {
        Some(&self.path[..self.name_at.checked_sub(1)?])
    }

    #[inline]
    pub(super) fn add(&mut self, report: &Report) {
        self.first_start_ns = self.first_start_ns.min(report.start_ns);
        self.totals.add(report);
        self.vram.add(report);
    }

    pub(super) fn name(&self) -> &str {
        &self.path[self.name_at..]
    }

    pub(super) fn as_method(&self) -> Option<MethodRow<'_>> {
        let self_type = self.self_type.as_deref()?;
        Some(MethodRow { path: &self.path, name: self.name(), self_type })
    }

    /// Whether `inner` is another scope, inside this one.
    pub(super) fn encloses(&self, inner: &Self) -> bool {
        inner.path.len() > self.path.len() && contains(&self.path, &inner.path)
    }

    /// Whether its first call began after the last call of `earlier` had ended.
    pub(super) fn follows(&self, earlier: &Self) -> bool {
        self.first_start_ns >= earlier.totals.last_end_ns && self.path != earlier.path
    }

    /// Whether `other` is the same line of source under another path, as in another epoch.
    pub(super) fn is_twin_of(&self, other: &Self) -> bool {
        self.line != 0
            && (self.line, &self.file) == (other.line, &other.file)
            && self.path != other.path
    }

    pub(super) fn stats(&self, depth: usize) -> ScopeStats {
        let (scope, path) = (self.name().to_owned(), self.path.clone());
        ScopeStats { scope, path, depth, ..self.totals.stats(&self.vram) }
    }
}

/// Whether `inner` is `outer` or a path inside it.
pub(super) fn contains(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// What a run is judged by.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub(super) rows: &'a [Row],
    /// Whether some paths have no row.
    pub(super) has_other_names: bool,
    /// The bytes that each path had live at the end, if that is known.
    pub(super) live_at_end: Option<&'a BTreeMap<String, u64>>,
}
