//! The table of scopes, for a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::columns::{Column, DEVICE_TIME_LEGEND, FIRST_TO_GIVE_WAY, Medium, columns};
use super::words::WIDTH;
use crate::importance;
use crate::overview::Overview;
use crate::stats::ScopeStats;
use memtrace_format::units::Printable;

const GAP: &str = "  ";
/// Columns give way until names of this width fit.
const NAME_WIDTH: usize = 24;
/// A table of more than this many rows is cut to this many, so that the summary fits on a screen.
const MAX_ROWS: usize = 30;
const CUT_ROWS: usize = 16;
const DEFAULT_STREAMS_NOTE: &str = "\
    Times cover CUDA's default streams, and may miss work on others. To cover all,\n\
    install a current CUPTI and call memtrace::init() before CUDA is used; or, if\n\
    the program captures no CUDA graph, set MEMTRACE_SYNC=context.";

impl Overview {
    /// The heading, the rows, and what there is to say of them.
    pub(super) fn table(&self, for_all_rows: Option<&str>) -> Vec<String> {
        if self.scopes.is_empty() {
            return Vec::new();
        }
        let mut lines = match for_all_rows.filter(|_| self.scopes.len() > MAX_ROWS) {
            None => rows(&self.scopes),
            Some(how) => {
                let tree = self.scopes.iter().map(|it| (&*it.path, it.depth));
                let ranked = importance::ranked(self, std::iter::empty());
                let chosen = importance::chosen(tree, &ranked, CUT_ROWS);
                let shown: Vec<_> = chosen.iter().map(|&it| self.scopes[it].clone()).collect();
                let rest = self.scopes.len() - shown.len();
                [rows(&shown), vec![format!("and {rest} smaller scopes; for all, {how}")]].concat()
            }
        };
        if self.scopes.iter().any(|stats| stats.device_total_ns.is_some()) {
            lines.push(DEVICE_TIME_LEGEND.to_owned());
        }
        if self.scopes.iter().any(|stats| stats.misses_streams) {
            lines.push(DEFAULT_STREAMS_NOTE.to_owned());
        }
        if let count @ 1.. = self.overflow_reports {
            lines.push(format!("Too many different names: {count} reports share the last row."));
        }
        lines
    }
}

/// The heading, and a line for each scope.
fn rows(scopes: &[ScopeStats]) -> Vec<String> {
    let widths = scopes.iter().map(|stats| 2 * stats.depth + stats.scope.width());
    let figures = figures(scopes, widths.max().unwrap_or(0).clamp("scope".len(), NAME_WIDTH));

    let room = WIDTH.saturating_sub(figures[0].width());
    let names = scopes.iter().map(|stats| {
        let indent = (2 * stats.depth).min(room / 2);
        fitted(format!("{:indent$}{}", "", Printable(&stats.scope)), room)
    });
    let names: Vec<_> = ["scope".to_owned()].into_iter().chain(names).collect();
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let line = |(name, figures): (&String, String)| {
        format!("{name}{:padding$}{figures}", "", padding = width - name.width())
    };
    names.iter().zip(figures).map(line).collect()
}

/// The lines of figures, with as many columns as leave `name_width` for the names.
fn figures(scopes: &[ScopeStats], name_width: usize) -> Vec<String> {
    let cells_of = |column: Column| (column, cells(scopes, &column));
    let mut columns: Vec<_> = columns(Medium::Terminal, scopes).into_iter().map(cells_of).collect();
    for title in FIRST_TO_GIVE_WAY {
        let width: usize = columns.iter().map(|(_, cells)| cells[0].width()).sum();
        if name_width + width > WIDTH {
            columns.retain(|(column, _)| column.title != title);
        }
    }
    let line = |row: usize| columns.iter().map(|(_, cells)| &*cells[row]).collect();
    (0..=scopes.len()).map(line).collect()
}

/// A column's title and cells, padded to one width, each with the gap before it.
fn cells(scopes: &[ScopeStats], column: &Column) -> Vec<String> {
    let cells = (scopes.iter())
        .map(|stats| column.cell(stats).map_or_else(|| "-".to_owned(), |cell| cell.text));
    let cells: Vec<_> = [column.title.to_owned()].into_iter().chain(cells).collect();
    let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
    let padded = |cell: &String| format!("{GAP}{:1$}{cell}", "", width - cell.width());
    cells.iter().map(padded).collect()
}

/// `text`, or as much of it as fits in `columns` with an ellipsis.
fn fitted(text: String, columns: usize) -> String {
    if text.width() <= columns {
        return text;
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
