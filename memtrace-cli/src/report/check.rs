//! `report --check`: the gate for a build that has no baseline.

use std::process::ExitCode;

use crate::run::Run;
use memtrace_format::units::counted;

use super::job::Job;
use super::reading::deaths;
use crate::output;

/// Says on standard error why a job does not pass, so that standard output stays JSON or a page.
pub fn status(job: &Job) -> ExitCode {
    let mut has_failed = false;
    for run in &job.runs {
        for fault in faults(run) {
            output::tell("FAIL", format_args!("{}: {fault}", run.file));
            has_failed = true;
        }
    }
    match job.runs.iter().find(|run| run.lacks_records()) {
        _ if has_failed => ExitCode::FAILURE,
        Some(run) => {
            output::tell("inconclusive", format_args!("{}: records are missing", run.file));
            ExitCode::from(output::ERROR)
        }
        None => ExitCode::SUCCESS,
    }
}

fn faults(run: &Run) -> impl Iterator<Item = String> {
    let leaks = run.overview.leaks.len() as u64;
    [
        deaths(run).next().map(|_| "it ran out of memory".to_owned()),
        (leaks > 0).then(|| counted(leaks, "leak")),
        (!run.ending.is_deliberate()).then(|| format!("the run {}", run.ending)),
    ]
    .into_iter()
    .flatten()
}
