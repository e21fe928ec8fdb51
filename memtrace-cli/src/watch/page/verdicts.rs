//! The failed allocations, the leaks, and whatever casts doubt on the figures.

use crate::run::Run;
use memtrace_analysis::text::{self, Paragraphs, Tone};
use memtrace_format::record::Ending;
use memtrace_format::units::Printable;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::layout::{self, Lines, rule};
use crate::watch::job::Rank;

pub fn section(rank: &Rank, run: &Run, width: usize) -> Lines {
    let verdicts = text::verdicts(&run.overview);
    let aside = verdicts.is_empty().then(|| {
        if run.overview.is_conclusive() {
            "no leak found".green()
        } else {
            "too few calls to judge".dim()
        }
    });
    let mut lines = vec![rule("Verdicts", aside, width)];
    for Paragraphs { tone, word, title, rest } in &verdicts {
        let (more, others) = rest
            .split_first()
            .map_or((String::new(), &[][..]), |(it, others)| (format!(", {it}"), others));
        let mut wrapped =
            layout::wrapped(format!("{word} {title}{more}").trim_start(), "", "  ", width);
        lines.extend(
            wrapped.next().map(|line| marked(line, word, *tone)).into_iter().chain(wrapped),
        );
        lines.extend(
            others.iter().flat_map(|paragraph| layout::wrapped(paragraph, "  ", "    ", width)),
        );
    }
    // A long run is always past the cap, which is no news while a checkpoint makes up for it.
    let is_lacking = run.lacks_records() || run.unfollowed_calls > 0;
    let mut caveats = if is_lacking { run.caveats_so_far() } else { Vec::new() };
    if !run.ending.is_success() && run.ending != Ending::CutShort {
        caveats.push(format!("the run {}", run.ending));
    }
    for note in caveats.iter().chain(&rank.notes) {
        let note = format!("note: {}", Printable(note));
        lines.extend(layout::wrapped(&note, "", "  ", width).map(Stylize::yellow));
    }
    lines
}

fn marked(line: Line<'static>, word: &'static str, tone: Tone) -> Line<'static> {
    let look = if tone == Tone::Fault { word.red() } else { word.yellow() };
    line.to_string()
        .strip_prefix(word)
        .map_or(line, |rest| Line::from(vec![look.bold(), rest.to_owned().into()]))
}
