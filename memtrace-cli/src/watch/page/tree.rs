//! The table of scopes, with as many columns as the width allows.

use std::collections::HashSet;

use crate::run::Run;
use memtrace_analysis::text::{self, Column, Medium};
use memtrace_format::units::Printable;
use memtrace_format::units::counted;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::layout::{self, GAP, Lines, rule, split_to_fit, start_of, width_of};

/// Columns give way until names of this width fit.
const NAME_WIDTH: usize = 24;

/// A column's title, then its cells.
struct Figures {
    cells: Vec<String>,
    width: usize,
}

/// The scopes that are open stand out.
pub fn section(run: &Run, width: usize, rows: usize) -> Lines {
    let mut lines = vec![rule("Scopes", None, width)];
    let (scopes, rest) = split_to_fit(&run.overview.scopes, rows);
    if scopes.is_empty() {
        lines.push("No scope has finished.".dim().into());
        return lines;
    }

    let figures = |column: Column| {
        let cells = scopes.iter().map(|stats| column.cell(stats).map_or("-".into(), |it| it.text));
        let cells: Vec<_> = [column.title.to_owned()].into_iter().chain(cells).collect();
        let width = GAP.len() + cells.iter().map(|cell| width_of(cell)).max().unwrap_or(0);
        Figures { cells, width }
    };
    let columns = text::columns(Medium::Terminal, scopes).into_iter().map(figures).collect();
    let widest = scopes.iter().map(|stats| 2 * stats.depth + width_of(&stats.scope)).max();
    let columns = fitted(columns, width.saturating_sub(widest.unwrap_or(0).min(NAME_WIDTH)));
    let room = width.saturating_sub(columns.iter().map(|column| column.width).sum());

    let open: HashSet<_> = run.open.iter().map(|call| &call.path).collect();
    let names = scopes.iter().map(|stats| {
        let indent = (2 * stats.depth).min(room / 2);
        let name = start_of(&format!("{:indent$}{}", "", Printable(&stats.scope)), room);
        if open.contains(&stats.path) { name.bold() } else { name.into() }
    });
    let row = |(index, name): (usize, _)| {
        let cell = |column: &Figures| Line::from(column.cells[index].clone()).right_aligned();
        let row = [Line::from(name)].into_iter().chain(columns.iter().map(cell));
        row.map(|cell| if index == 0 { cell.dim() } else { cell }).collect()
    };
    lines.extend(layout::grid(["".into()].into_iter().chain(names).enumerate().map(row).collect()));

    if !rest.is_empty() {
        lines.push(format!("and {}", counted(rest.len() as u64, "more scope")).into());
    }
    if scopes.iter().any(|stats| stats.device_total_ns.is_some()) {
        lines.extend(layout::wrapped(text::DEVICE_TIME_LEGEND, "", GAP, width).map(Stylize::dim));
    }
    lines
}

/// Drops the columns that say least, then those after the count of calls, until the rest fit.
fn fitted(mut columns: Vec<Figures>, room: usize) -> Vec<Figures> {
    while columns.iter().map(|column| column.width).sum::<usize>() > room {
        let place = |title| columns.iter().position(|column| column.cells[0] == title);
        let least = text::FIRST_TO_GIVE_WAY.into_iter().find_map(place);
        columns.remove(least.unwrap_or(usize::from(columns.len() > 1)));
    }
    columns
}
