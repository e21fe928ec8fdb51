//! A row for each path, within bounds.

use std::collections::HashMap;

use memtrace_format::record::DeviceTime;
use memtrace_format::report::Report;

use super::floors::Retained;
use super::row::{OVERFLOW, Row};

use super::totals::Totals;
use crate::families::Families;

pub(super) const MAX_ROWS: usize = 1024;
/// Keeps a line of source that generates names from taking every row.
const MAX_ROWS_A_LINE: usize = 256;
/// The last quarter of the rows goes only to lines that have fewer than this.
const FEW_ROWS: usize = 4;
const MAX_PATH_BYTES: usize = 1 << 20;
/// Once a scope's floors have this many samples, those inside it would only repeat them.
const ENOUGH_SAMPLES: u64 = 32;

/// The reports that the shards have passed on.
#[derive(Debug, Default)]
pub struct Tree {
    pub(super) rows: Vec<Row>,
    by_path: HashMap<String, usize>,
    path_bytes: usize,
    rows_by_line: HashMap<(String, u32), usize>,
    pub(super) families: Families,
    retained: Retained,
}

impl Tree {
    pub(super) fn of(rows: Vec<Row>) -> Self {
        let mut tree = Self::default();
        for row in rows {
            tree.families.fold(&row.path, false);
            tree.push(row);
        }
        tree
    }

    /// The row that a report counts toward, which is made if need be.
    pub(super) fn row_for(&mut self, report: &Report) -> usize {
        if let Some(&index) = self.by_path.get(&*report.path) {
            return index;
        }
        let is_crowded = self.rows.len() >= MAX_ROWS / 4 * 3;
        let path = self.families.fold(&report.path, is_crowded);
        if let Some(&index) = self.by_path.get(&path) {
            return index;
        }
        let row = Row::of(report, path);
        let of_its_line =
            self.rows_by_line.get(&(row.file.clone(), row.line)).copied().unwrap_or(0);
        let is_a_familys = row.path != report.path;
        let has_room = self.rows.len() < MAX_ROWS
            && self.path_bytes + row.path.len() <= MAX_PATH_BYTES
            && (is_a_familys || of_its_line < if is_crowded { FEW_ROWS } else { MAX_ROWS_A_LINE });
        match self.by_path.get(OVERFLOW) {
            Some(&overflow) if !has_room => overflow,
            _ => self.push(if has_room { row } else { Row::new(OVERFLOW.to_owned(), OVERFLOW) }),
        }
    }

    fn push(&mut self, row: Row) -> usize {
        *self.rows_by_line.entry((row.file.clone(), row.line)).or_default() += 1;
        self.path_bytes += row.path.len();
        self.by_path.insert(row.path.clone(), self.rows.len());
        self.rows.push(row);
        self.rows.len() - 1
    }

    /// Adds a report to its row, after the `earlier` ones that a shard has added up.
    pub(super) fn add(&mut self, index: usize, earlier: &Totals, report: &Report) {
        let row = &self.rows[index];
        if row.totals.reports.is_power_of_two() && self.is_seen_from_outside(row) {
            self.rows[index].floors.stop();
        }
        let row = &mut self.rows[index];
        row.totals.merge(earlier);
        row.add(report);
        if report.retains {
            self.retained.add(report);
        // A recursive call begins on its caller's memory, which is no floor.
        } else if !report.recursive && row.path != OVERFLOW {
            row.floors.sample(row.totals.calls, report, &self.retained);
        }
    }

    fn is_seen_from_outside(&self, row: &Row) -> bool {
        let outer =
            row.path.match_indices('/').filter_map(|(at, _)| self.by_path.get(&row.path[..at]));
        outer.map(|&index| &self.rows[index].floors).any(|floors| floors.samples >= ENOUGH_SAMPLES)
    }

    /// Adds the time that a device took for a call whose report has been counted.
    pub fn add_device_time(&mut self, time: &DeviceTime) {
        let folded = || self.by_path.get(&self.families.folded(&time.path));
        if let Some(&index) = self.by_path.get(&*time.path).or_else(folded) {
            self.rows[index].add_device_time(time);
        }
    }
}
