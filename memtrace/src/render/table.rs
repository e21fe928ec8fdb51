//! An overview as text.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::columns::{Medium, columns};
use super::words::WIDTH;
use crate::analysis::overview::Overview;
use crate::base::units::Printable;

const GAP: &str = "  ";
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
            let mut lines = self.table();
            lines[0] = style(HEADING, std::mem::take(&mut lines[0]));
            if self.overflow_reports > 0 {
                let count = self.overflow_reports;
                lines
                    .push(format!("Too many different names: {count} reports share the last row."));
            }
            for leak in &self.leaks {
                let verdict = leak.to_string().replacen("LEAK", &style(ALARM, "LEAK".into()), 1);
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
        for column in columns(Medium::Terminal, &self.scopes) {
            let cells = (self.scopes.iter())
                .map(|stats| column.cell(stats).map_or_else(|| "-".to_owned(), |cell| cell.text));
            let cells: Vec<_> = [column.title.to_owned()].into_iter().chain(cells).collect();
            let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
            for (line, cell) in figures.iter_mut().zip(&cells) {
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
