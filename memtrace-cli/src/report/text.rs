//! The report for a terminal.

use std::io::{self, Write};

use memtrace_analysis::text::Layout;

use crate::run::Run;

use super::job::Job;
use crate::output;

/// The layout for a stream, with `all` the rows or as many as fit on a screen.
pub fn layout(stream: &impl io::IsTerminal, all: bool) -> Layout {
    let for_all_rows = (!all).then_some("use `memtrace report --all`");
    Layout { color: memtrace_core::base::env::wants_color(stream), for_all_rows }
}

/// Each run, then how they compare: what comes last is what stays on the screen.
pub fn write(out: &mut dyn Write, job: &Job, layout: Layout) -> io::Result<()> {
    for (index, run) in job.runs.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        write_run(out, run, layout)?;
    }
    if job.runs.len() > 1 {
        let comparison = job.comparison();
        let header: Vec<_> = comparison.header.iter().map(String::as_str).collect();
        let table = output::columns(&header, comparison.rows.clone(), |c| comparison.is_figure(c));
        writeln!(out, "\n{table}")?;
        if let Some(verdict) = job.verdict() {
            writeln!(out, "\n{verdict}")?;
        }
    }
    Ok(())
}

/// One run's summary, and how it ended.
pub fn write_run(out: &mut dyn Write, run: &Run, layout: Layout) -> io::Result<()> {
    writeln!(out, "{}\n", run.heading())?;
    writeln!(out, "{}", run.overview.styled(layout))?;

    let notes = run.caveats().into_iter().map(|caveat| format!("note: {caveat}"));
    let closing: Vec<_> = notes.chain(run.last_moments()).collect();
    if !closing.is_empty() {
        writeln!(out, "\n{}", closing.join("\n"))?;
    }
    Ok(())
}
