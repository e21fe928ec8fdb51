//! An overview as text. A terminal leaves the last lines on the screen, so the gravest comes last.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};

use super::refusal::REFUSED;
use crate::overview::Overview;

const HEADING: Style = Style::new().bold();
const ALARM: Style = AnsiColor::Red.on_default().bold();

/// How an overview is printed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    /// Whether headings and alarms stand out.
    pub color: bool,
    /// How to get the rows that a long table leaves out. With `None` it has them all.
    pub for_all_rows: Option<&'static str>,
}

impl Overview {
    /// What `Display` prints, laid out for a terminal.
    #[doc(hidden)]
    pub fn styled(&self, layout: Layout) -> impl Display {
        fmt::from_fn(move |f| {
            let styled = |look: Style, text: &str| {
                if layout.color { format!("{look}{text}{look:#}") } else { text.to_owned() }
            };
            let marked = |word: &'static str, look: Style| {
                move |text: String| match text.strip_prefix(word) {
                    Some(rest) => styled(look, word) + rest,
                    None => text,
                }
            };
            let mut table = self.table(layout.for_all_rows);
            if let Some(heading) = table.first_mut() {
                *heading = styled(HEADING, heading);
            }
            let failures = |recovered| {
                let all = self.out_of_memory.iter();
                all.filter(move |it| it.recovered == recovered).map(ToString::to_string)
            };
            let peaks = self.notable_peaks().rev().map(ToString::to_string);

            let mut blocks = vec![self.headline().join("\n"), table.join("\n")];
            blocks.extend(self.rss_block().into_iter().chain(peaks).map(marked("PEAK", HEADING)));
            blocks.extend(self.findings());
            blocks.extend(self.kept.iter().map(ToString::to_string).map(marked("KEPT", HEADING)));
            blocks.extend(failures(true).map(marked(REFUSED, HEADING)));
            blocks.extend(
                self.leaks.iter().rev().map(ToString::to_string).map(marked("LEAK", ALARM)),
            );
            blocks.extend(failures(false).map(marked("OUT OF MEMORY", ALARM)));
            blocks.retain(|block| !block.is_empty());
            if blocks.is_empty() {
                blocks.push("No scope has finished.".to_owned());
            }
            f.write_str(&blocks.join("\n\n"))
        })
    }
}

impl Display for Overview {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.styled(Layout::default()).fmt(f)
    }
}
