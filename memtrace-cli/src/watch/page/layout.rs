//! Pads, cuts and aligns lines by their width on a terminal.

use ratatui::layout::Alignment;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use unicode_truncate::UnicodeTruncateStr;

pub type Lines = Vec<Line<'static>>;

pub const GAP: &str = "  ";
/// A shorter bar shows nothing.
const MIN_BAR_WIDTH: usize = 5;

pub fn width_of(text: &str) -> usize {
    Span::raw(text).width()
}

/// `text`, or as much of its start as fits with an ellipsis.
pub fn start_of(text: &str, width: usize) -> String {
    if width_of(text) <= width {
        return text.to_owned();
    }
    width
        .checked_sub(1)
        .map(|room| format!("{}…", text.unicode_truncate(room).0))
        .unwrap_or_default()
}

/// `text`, or an ellipsis and as much of its end as fits.
pub fn end_of(text: &str, width: usize) -> String {
    if width_of(text) <= width {
        return text.to_owned();
    }
    let end = |room| format!("…{}", text.unicode_truncate_start(room).0);
    width.checked_sub(1).map(end).unwrap_or_default()
}

/// `line` with spaces on the side that its alignment leaves free, and its style in its spans.
pub fn padded(line: Line<'static>, width: usize) -> Line<'static> {
    let padding = Span::raw(" ".repeat(width.saturating_sub(line.width())));
    let mut spans: Vec<_> = line.spans.into_iter().map(|it| it.patch_style(line.style)).collect();
    spans.insert(if line.alignment == Some(Alignment::Right) { 0 } else { spans.len() }, padding);
    spans.into()
}

/// A paragraph, with an indent for its first line and one for the others.
pub fn wrapped(
    text: &str,
    first: &str,
    others: &str,
    width: usize,
) -> impl Iterator<Item = Line<'static>> + use<> {
    // A figure stays on one line with its unit.
    let glue = |word: &str| match word.strip_suffix(' ') {
        Some(figure) if figure.ends_with(|it: char| it.is_ascii_digit()) => {
            format!("{figure}\u{a0}")
        }
        _ => word.to_owned(),
    };
    let text: String = text.split_inclusive(' ').map(glue).collect();
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(others)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let lines =
        textwrap::wrap(&text, options).into_iter().map(|line| line.replace('\u{a0}', " ").into());
    lines.collect::<Lines>().into_iter()
}

/// What heads a section: `Title ───── aside`.
pub fn rule(title: &str, aside: Option<Span<'static>>, width: usize) -> Line<'static> {
    let title = start_of(title, width).cyan().bold();
    let room = width.saturating_sub(title.width() + 1);
    let aside = aside.filter(|aside| aside.width() < room);
    let dashes = room - aside.as_ref().map_or(0, |aside| aside.width() + 1);
    let spans = [title, " ".into(), "─".repeat(dashes).dim()].into_iter();
    spans.chain(aside.into_iter().flat_map(|aside| [" ".into(), aside])).collect()
}

/// Rows of cells in columns. A column with nothing in it is left out.
pub fn grid(rows: Vec<Lines>) -> Lines {
    let columns = 0..rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max();
    let widths: Vec<_> = columns.map(|column| widest(column).unwrap_or(0)).collect();
    let join = |row: Lines| {
        let cells = row.into_iter().zip(&widths).filter(|(_, width)| **width > 0);
        let cells: Vec<_> = cells.map(|(cell, &width)| padded(cell, width).spans).collect();
        Line::from(cells.join(&Span::raw(GAP)))
    };
    rows.into_iter().map(join).collect()
}

/// A grid with one column of bars, which take the width that the rest leaves.
pub fn grid_with_bars(width: usize, rows: impl Fn(usize) -> Vec<Lines>) -> Lines {
    let without = grid(rows(0));
    let taken = without.iter().map(Line::width).max().unwrap_or(0) + GAP.len();
    match width.saturating_sub(taken) {
        ..MIN_BAR_WIDTH => without,
        bar_width => grid(rows(bar_width)),
    }
}

/// `right` starts at `column`.
pub fn side_by_side(mut left: Lines, column: usize, mut right: Lines) -> Lines {
    let rows = left.len().max(right.len());
    left.resize(rows, Line::default());
    right.resize(rows, Line::default());
    let join = |(left, right)| padded(left, column).into_iter().chain(padded(right, 0)).collect();
    left.into_iter().zip(right).map(join).collect()
}

/// The items that get a row of their own, and those that share the last.
pub fn split_to_fit<T>(items: &[T], rows: usize) -> (&[T], &[T]) {
    items.split_at(if items.len() > rows { rows - 1 } else { items.len() })
}
