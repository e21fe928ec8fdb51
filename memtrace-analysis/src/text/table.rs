//! An overview as text.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::columns::{Column, DEVICE_TIME_LEGEND, FIRST_TO_GIVE_WAY, Medium, columns};
use super::refusal::REFUSED;
use super::words::WIDTH;
use crate::overview::Overview;
use memtrace_format::units::Printable;

const GAP: &str = "  ";
/// Columns give way until names of this width fit.
const NAME_WIDTH: usize = 24;
const DEFAULT_STREAMS_NOTE: &str = "\
    Times cover CUDA's default streams, and may miss work on others. To cover all,\n\
    install a current CUPTI and call memtrace::init() before CUDA is used; or, if\n\
    the program captures no CUDA graph, set MEMTRACE_SYNC=context.";
const HEADING: Style = Style::new().bold();
const ALARM: Style = AnsiColor::Red.on_default().bold();

impl Overview {
    /// What `Display` prints, in colour if asked.
    #[doc(hidden)]
    pub fn styled(&self, color: bool) -> impl Display {
        fmt::from_fn(move |f| {
            let style = |style: Style, text: String| {
                if color { format!("{style}{text}{style:#}") } else { text }
            };
            let marked = |text: String, word: &str, look: Style| {
                text.strip_prefix(word).map_or(text.clone(), |rest| style(look, word.into()) + rest)
            };
            let mut table = self.table();
            table[0] = style(HEADING, std::mem::take(&mut table[0]));
            if self.scopes.iter().any(|stats| stats.device_total_ns.is_some()) {
                table.push(DEVICE_TIME_LEGEND.to_owned());
            }
            if self.scopes.iter().any(|stats| stats.misses_streams) {
                table.push(DEFAULT_STREAMS_NOTE.to_owned());
            }
            if self.overflow_reports > 0 {
                let count = self.overflow_reports;
                table
                    .push(format!("Too many different names: {count} reports share the last row."));
            }
            let mut blocks = vec![self.headline().join("\n"), table.join("\n")];
            blocks.extend(self.explained_peaks().map(|it| marked(it.to_string(), "PEAK", HEADING)));
            blocks.extend(self.rss_block().map(|it| marked(it, "PEAK", HEADING)));
            let failures = self.out_of_memory.iter();
            let failures = failures.map(|it| marked(it.to_string(), REFUSED, HEADING));
            blocks.extend(failures.map(|text| marked(text, "OUT OF MEMORY", ALARM)));
            blocks.extend(self.kept.iter().map(|it| marked(it.to_string(), "KEPT", HEADING)));
            blocks.extend(self.leaks.iter().map(|it| marked(it.to_string(), "LEAK", ALARM)));
            blocks.extend(self.findings());
            blocks.retain(|block| !block.is_empty());
            f.write_str(&blocks.join("\n\n"))
        })
    }

    /// The heading and the rows.
    fn table(&self) -> Vec<String> {
        if self.scopes.is_empty() {
            return vec!["No scope has finished.".to_owned()];
        }
        let widths = self.scopes.iter().map(|stats| 2 * stats.depth + stats.scope.width());
        let figures = self.figures(widths.max().unwrap_or(0).clamp("scope".len(), NAME_WIDTH));

        let room = WIDTH.saturating_sub(figures[0].width());
        let names = self.scopes.iter().map(|stats| {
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
    fn figures(&self, name_width: usize) -> Vec<String> {
        let cells_of = |column: Column| (column, self.cells(&column));
        let mut columns: Vec<_> =
            columns(Medium::Terminal, &self.scopes).into_iter().map(cells_of).collect();
        for title in FIRST_TO_GIVE_WAY {
            let width: usize = columns.iter().map(|(_, cells)| cells[0].width()).sum();
            if name_width + width > WIDTH {
                columns.retain(|(column, _)| column.title != title);
            }
        }
        let line = |row: usize| columns.iter().map(|(_, cells)| &*cells[row]).collect();
        (0..=self.scopes.len()).map(line).collect()
    }

    /// A column's title and cells, padded to one width, each with the gap before it.
    fn cells(&self, column: &Column) -> Vec<String> {
        let cells = (self.scopes.iter())
            .map(|stats| column.cell(stats).map_or_else(|| "-".to_owned(), |cell| cell.text));
        let cells: Vec<_> = [column.title.to_owned()].into_iter().chain(cells).collect();
        let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        let padded = |cell: &String| format!("{GAP}{:1$}{cell}", "", width - cell.width());
        cells.iter().map(padded).collect()
    }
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

impl Display for Overview {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.styled(false).fmt(f)
    }
}
