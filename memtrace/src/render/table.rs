//! An overview as text.

use std::fmt::{self, Display, Formatter};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::analysis::overview::{Leak, Overview, ScopeStats};
use crate::base::units::{Bytes, Nanos, Printable, SignedBytes};
use crate::model::resource::Resource;

const WIDTH: usize = 100;
const GAP: &str = "  ";
const BOLD: &str = "\x1b[1m";
const RED: &str = "\x1b[1;31m";
const PLAIN: &str = "\x1b[0m";

type Cell = fn(&ScopeStats) -> Option<String>;

const COLUMNS: [(&str, Cell); 9] = [
    ("calls", |stats| (stats.calls > 0).then(|| bounded(stats.counts_exact, stats.calls))),
    ("total", |stats| Some(bounded(stats.counts_exact, Nanos(stats.total_ns?)))),
    ("median", |stats| Some(Nanos(stats.median_ns?).to_string())),
    ("p99", |stats| Some(Nanos(stats.p99_ns?).to_string())),
    ("heap net", |stats| Some(SignedBytes(stats.heap_delta_bytes?).to_string())),
    ("heap peak", |stats| Some(Bytes(stats.heap_peak_delta_bytes?).to_string())),
    // It stands in for the heap's columns, and there is no room for both.
    ("RSS", |stats| {
        let rss = stats.rss_bytes.filter(|_| stats.heap_delta_bytes.is_none())?;
        Some(Bytes(rss).to_string())
    }),
    ("VRAM peak", |stats| Some(bounded(stats.vram_peak_exact?, Bytes(stats.vram_peak_bytes?)))),
    ("live", |stats| Some(Bytes(stats.heap_live_bytes?).to_string())),
];

fn bounded(exact: bool, figure: impl Display) -> String {
    format!("{}{figure}", if exact { "" } else { "≥" })
}

impl Overview {
    /// What `Display` prints, in colour if asked.
    #[doc(hidden)]
    pub fn styled(&self, color: bool) -> impl Display {
        fmt::from_fn(move |f| {
            let style =
                |style, text: String| if color { format!("{style}{text}{PLAIN}") } else { text };
            let mut lines = self.table();
            lines[0] = style(BOLD, std::mem::take(&mut lines[0]));
            if self.overflow_reports > 0 {
                let count = self.overflow_reports;
                lines
                    .push(format!("Too many different names: {count} reports share the last row."));
            }
            for leak in &self.leaks {
                let verdict = leak.to_string().replacen("LEAK", &style(RED, "LEAK".into()), 1);
                lines.push(format!("\n{verdict}"));
            }
            f.write_str(&lines.join("\n"))
        })
    }

    /// The heading and the rows.
    fn table(&self) -> Vec<String> {
        if self.scopes.is_empty() {
            return vec!["No scope has finished.".to_owned()];
        }
        let mut figures = vec![String::new(); self.scopes.len() + 1];
        for (heading, cell) in COLUMNS {
            let cells: Vec<_> = self.scopes.iter().map(cell).collect();
            let Some(width) = cells.iter().flatten().map(|cell| cell.width()).max() else {
                continue;
            };
            let width = width.max(heading.width());
            let cells = cells.iter().map(|cell| cell.as_deref().unwrap_or("-"));
            for (line, cell) in figures.iter_mut().zip([heading].into_iter().chain(cells)) {
                line.push_str(GAP);
                line.extend(std::iter::repeat_n(' ', width - cell.width()));
                line.push_str(cell);
            }
        }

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

impl Display for Leak {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let device = Printable(self.device.as_deref().unwrap_or_default());
        let resource = match self.resource {
            Resource::Heap => "heap",
            Resource::Rss => "RSS",
            Resource::Vram => &format!("VRAM on {device}"),
            Resource::WholeCard => &format!("VRAM on {device} (whole card)"),
        };
        let limit = self.calls_left.map(|calls| match two_digits(calls) {
            0 | 1 => "limit reached with about the next call".to_owned(),
            calls => format!("limit reached in about {calls} calls"),
        });
        let (from, to) = (Bytes(self.from_bytes), Bytes(self.to_bytes));
        let end = if limit.is_some() { ";" } else { "" };
        // Only what was looked at is known to have risen.
        let (every, unit) = (self.every.max(1), if self.every > 1 { "reports" } else { "calls" });
        let (rose, of) = (self.rising_calls / every, self.calls / every);
        let clauses = [
            format!("LEAK {}:", Printable(&self.path)),
            format!("{resource} +{} a call,", Bytes(self.bytes_per_call)),
            format!("{rose} of {of} {unit} ({from} -> {to}){end}"),
        ];
        write_wrapped(f, clauses.into_iter().chain(limit))?;
        for owner in &self.still_live {
            let clauses = [
                format!("{INDENT}still live: {} allocated in", Bytes(owner.bytes)),
                Printable(&owner.path).to_string(),
                format!("({}:{})", Printable(&owner.file), owner.line),
            ];
            writeln!(f)?;
            write_wrapped(f, clauses)?;
        }
        Ok(())
    }
}

const INDENT: &str = "     ";

/// Joins clauses with spaces, starting a new line where the next would not fit.
fn write_wrapped(f: &mut Formatter<'_>, clauses: impl IntoIterator<Item = String>) -> fmt::Result {
    let mut column = 0;
    for clause in clauses {
        if column > 0 && column + 1 + clause.width() > WIDTH {
            write!(f, "\n{INDENT}")?;
            column = INDENT.len();
        } else if column > 0 {
            f.write_str(" ")?;
            column += 1;
        }
        f.write_str(&clause)?;
        column += clause.width();
    }
    Ok(())
}

/// Rounds an estimate down to two significant digits.
fn two_digits(count: u64) -> u64 {
    count - count % 10_u64.pow(count.max(10).ilog10() - 1)
}
