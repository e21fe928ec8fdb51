//! The failed allocations, the leaks, and whatever casts doubt on the figures.

use memtrace::__private::analysis::Run;
use memtrace::__private::recording::Ending;
use memtrace::__private::render;
use memtrace::__private::units::Printable;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::layout::{self, Lines, rule};
use crate::watch::job::Rank;

const ALARMS: [&str; 2] = ["OUT OF MEMORY", "LEAK"];

pub fn section(rank: &Rank, run: &Run, width: usize) -> Lines {
    let verdicts = render::verdicts(&run.overview);
    let aside = verdicts.is_empty().then(|| {
        if run.overview.is_conclusive() {
            "no leak found".green()
        } else {
            "too few calls to judge".dim()
        }
    });
    let mut lines = vec![rule("Verdicts", aside, width)];
    for verdict in &verdicts {
        for (index, paragraph) in verdict.iter().enumerate() {
            let (first, others) = if index == 0 { ("", "  ") } else { ("  ", "    ") };
            let mut wrapped = layout::wrapped(paragraph, first, others, width);
            lines.extend(wrapped.next().map(with_alarm).into_iter().chain(wrapped));
        }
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

fn with_alarm(line: Line<'static>) -> Line<'static> {
    let text = line.to_string();
    let marked = |word: &'static str| {
        Some(Line::from(vec![word.red().bold(), text.strip_prefix(word)?.to_owned().into()]))
    };
    ALARMS.into_iter().find_map(marked).unwrap_or(line)
}
