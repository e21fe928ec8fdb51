//! A row for each path, and the [`Overview`] that the rows make.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::alarm::Alarm;
use super::leak::{self, Judgement};
use super::mark::Mark;
use super::names::Names;
use super::observation::end_ns;
use super::overview::{Overview, ScopeStats};
use super::remains::Remainder;
use super::row::{Row, Run, contains};
use super::totals::Totals;
use super::verdict::Leak;
use crate::model::held::Census;
use crate::model::record::End;
use crate::model::report::Report;
use crate::model::resource::Resource;

const MAX_ROWS: usize = 1024;
/// Keeps a line of source that generates names from taking every row.
const MAX_ROWS_A_LINE: usize = 256;
/// The last quarter of the rows goes only to lines that have fewer than this.
const FEW_ROWS: usize = 4;
const MAX_PATH_BYTES: usize = 1 << 20;
/// The most rows that one path adds for ancestors that have not finished a call.
const MAX_UNFINISHED_LEVELS: usize = 33;
const OVERFLOW: &str = "(other names)";

/// The reports that the shards have passed on, in bounded memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tree {
    rows: Vec<Row>,
    by_path: HashMap<String, usize>,
    path_bytes: usize,
    /// How many rows each line of each source file has.
    rows_by_line: HashMap<String, HashMap<u32, usize>>,
    /// The row of the latest report, which in a hot loop is the next one's too.
    latest: usize,
    overflow: Option<Row>,
    /// Only a live summary warns.
    #[serde(skip)]
    alarm: Alarm,
}

/// A row's place in its [`Tree`].
#[derive(Clone, Copy)]
pub(crate) struct RowIndex(usize);

impl Tree {
    /// Whether reports could have left it so. One from a checkpoint may hold anything.
    pub(super) fn is_sound(&self) -> bool {
        let is_indexed = |(index, row): (usize, &Row)| self.by_path.get(&row.path) == Some(&index);
        let mut rows_of_lines = self.rows_by_line.values().flat_map(HashMap::values);
        self.rows.len() <= MAX_ROWS
            && self.by_path.len() == self.rows.len()
            && self.rows.iter().enumerate().all(is_indexed)
            && self.rows.iter().chain(&self.overflow).all(Row::is_sound)
            && self.path_bytes == self.rows.iter().map(|row| row.path.len()).sum::<usize>()
            && self.path_bytes <= MAX_PATH_BYTES
            && rows_of_lines.all(|&rows| rows <= MAX_ROWS_A_LINE)
    }

    /// The leaks that the row's latest report has made clear enough to warn of. Asking has no
    /// effect on the overview.
    #[inline]
    pub(crate) fn leaks_to_warn_of(&mut self, RowIndex(index): RowIndex) -> Vec<Leak> {
        if !self.alarm.is_due(index, &mut self.rows) {
            return Vec::new();
        }
        let run =
            Run { rows: &self.rows, has_other_names: self.overflow.is_some(), live_at_end: None };
        let mut news = self.alarm.news(leak::judge(run).cases, &self.rows);
        for leak in &mut news {
            leak.show_as(&self.names());
        }
        news
    }

    /// Adds the totals of more reports with a path that has been added before.
    pub(super) fn merge(&mut self, path: &str, totals: &Totals) {
        if !totals.is_empty() {
            let row = self.by_path.get(path).map(|&index| &mut self.rows[index]);
            if let Some(row) = row.or(self.overflow.as_mut()) {
                row.totals.merge(totals);
            }
        }
    }

    /// Samples the floors of a call that has just been [merged](Self::merge).
    pub(super) fn sample_mark(&mut self, path: &str, mark: &Mark) {
        if let Some(&index) = self.by_path.get(path) {
            let row = &mut self.rows[index];
            row.floors.sample_mark(row.totals.calls, mark);
        }
    }

    /// Adds a report, and gives its row unless that is the one for all other names.
    #[inline]
    pub(super) fn add(&mut self, report: &Report) -> Option<RowIndex> {
        if self.rows.get(self.latest).is_none_or(|row| row.path != report.path) {
            let known = self.by_path.get(&*report.path).copied();
            let Some(index) = known.or_else(|| self.new_row(report)) else {
                self.overflow.get_or_insert_with(|| Row::new(OVERFLOW, OVERFLOW)).add(report);
                return None;
            };
            self.latest = index;
        }
        let row = &mut self.rows[self.latest];
        row.add(report);
        // A recursive call begins on its caller's memory, which is no floor.
        if !report.recursive {
            row.floors.sample(row.totals.calls, report);
        }
        if let Some(census) = &report.census {
            self.note_census(census, end_ns(report));
        }
        Some(RowIndex(self.latest))
    }

    #[cold]
    fn note_census(&mut self, census: &Census, at_ns: u64) {
        let seen_by = self.latest;
        self.rows[seen_by].census_ns = census.is_whole().then_some(at_ns);
        for row in &mut self.rows {
            if let Some(entry) = census.of(&row.path) {
                let remainder = Remainder { seen_by, at_ns, heap: entry.heap, vram: entry.vram };
                row.remains.add(remainder, row.totals.last_end_ns);
            }
        }
    }

    #[cold]
    fn new_row(&mut self, report: &Report) -> Option<usize> {
        if self.rows.len() == MAX_ROWS || self.path_bytes + report.path.len() > MAX_PATH_BYTES {
            return None;
        }
        let row = Row::of(report);
        let lines = self.rows_by_line.entry(row.file.clone()).or_default();
        let rows_of_line = lines.entry(row.line).or_default();
        let is_crowded = self.rows.len() >= MAX_ROWS / 4 * 3;
        if *rows_of_line >= if is_crowded { FEW_ROWS } else { MAX_ROWS_A_LINE } {
            return None;
        }
        *rows_of_line += 1;
        self.path_bytes += row.path.len();
        self.by_path.insert(row.path.clone(), self.rows.len());
        self.rows.push(row);
        Some(self.rows.len() - 1)
    }

    /// The tree and the verdicts. Without the `end`, a path has what was live at its last exit.
    pub(crate) fn overview(&self, end: Option<&End>) -> Overview {
        let run = Run {
            rows: &self.rows,
            has_other_names: self.overflow.is_some(),
            live_at_end: end.map(|end| &end.heap_live_bytes),
        };
        let Judgement { cases, findings } = leak::judge(run);
        let leaks: Vec<_> = cases.into_iter().map(|case| case.leak).collect();
        let mut scopes = self.scopes();
        for stats in &mut scopes {
            settle_live_bytes(stats, &leaks, end);
        }
        // The overflow row knows only its latest path's live bytes, which are not the row's.
        let overflow = self.overflow.as_ref().map(|row| row.stats(0));
        scopes.extend(overflow.map(|stats| ScopeStats { heap_live_bytes: None, ..stats }));
        Overview {
            scopes,
            leaks,
            findings,
            names: self.names(),
            overflow_reports: self.overflow.as_ref().map_or(0, |row| row.totals.reports),
            ..Overview::default()
        }
    }

    fn names(&self) -> Names {
        Names::of(self.rows.iter().filter_map(Row::as_method))
    }

    /// Each scope before its children, and siblings in the order that they began.
    fn scopes(&self) -> Vec<ScopeStats> {
        let mut rows: Vec<_> = self.rows.iter().map(Cow::Borrowed).collect();
        rows.sort_by_key(|row| row.first_start_ns);
        let mut index_of: HashMap<_, _> =
            rows.iter().enumerate().map(|(index, row)| (row.path.clone(), index)).collect();

        // Each row's children, with the roots under `None`. A parent that has yet to finish gets
        // an empty row, which takes the place among its siblings of its first descendant.
        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
        for finished in 0..rows.len() {
            let mut child = finished;
            for level in 0.. {
                let path = rows[child].parent_path().filter(|_| level < MAX_UNFINISHED_LEVELS);
                let unfinished = path.filter(|&path| !index_of.contains_key(path));
                let Some(unfinished) = unfinished.map(|path| Row::new(path, "/")) else {
                    children.entry(path.map(|path| index_of[path])).or_default().push(child);
                    break;
                };
                index_of.insert(unfinished.path.clone(), rows.len());
                children.entry(Some(rows.len())).or_default().push(child);
                child = rows.len();
                rows.push(Cow::Owned(unfinished));
            }
        }

        let mut scopes = Vec::with_capacity(rows.len());
        let mut to_visit = vec![(None::<usize>, 0, true)];
        while let Some((index, depth, mut counts_exact)) = to_visit.pop() {
            if let Some(index) = index {
                let stats = rows[index].stats(depth - 1);
                counts_exact &= stats.counts_exact;
                scopes.push(ScopeStats { counts_exact, ..stats });
            }
            let below = children.remove(&index).unwrap_or_default().into_iter().rev();
            to_visit.extend(below.map(|child| (Some(child), depth + 1, counts_exact)));
        }
        scopes
    }
}

/// Gives a row what is live at the end, or what a verdict says of it: a program frees even what it
/// leaked on its way out.
fn settle_live_bytes(stats: &mut ScopeStats, leaks: &[Leak], end: Option<&End>) {
    let Some(at_last_exit) = stats.heap_live_bytes else { return };
    let on_the_heap = leaks.iter().filter(|leak| leak.resource == Resource::Heap);
    let owners = on_the_heap.flat_map(|leak| &leak.still_live);
    let leaked: Vec<_> = owners.filter(|owner| contains(&stats.path, &owner.path)).collect();
    if !leaked.is_empty() {
        let bytes = leaked.iter().fold(0_u64, |sum, owner| sum.saturating_add(owner.bytes));
        stats.heap_live_estimated = bytes > at_last_exit && leaked.iter().any(|it| it.estimated);
        stats.heap_live_bytes = Some(bytes.max(at_last_exit));
    } else if let Some(end) = end {
        let [large, small] = [&end.heap_live_bytes, &end.heap_small_bytes]
            .map(|by_path| by_path.get(&stats.path).copied().unwrap_or(0));
        stats.heap_live_estimated = small > 0;
        stats.heap_live_bytes = Some(large.saturating_add(small));
    }
}
