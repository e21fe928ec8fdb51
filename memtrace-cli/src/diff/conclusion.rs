//! What a comparison comes to. Only two whole runs can pass.

use std::fmt::{self, Display, Formatter};
use std::process::ExitCode;

use crate::run::Run;
use memtrace::summary::ScopeStats;
use memtrace_format::record::Ending;
use memtrace_format::units::Printable;
use memtrace_format::units::counted;

pub enum Conclusion {
    Regressions(u64),
    /// The new run did not get to its end.
    Broken(Ending),
    /// Nothing has grown, as far as the recordings go. This says why that is not all of the runs.
    Inconclusive(String),
    NoRegression,
}

impl Conclusion {
    pub fn new(failures: u64, base: &Run, new: &Run) -> Self {
        if failures > 0 {
            Self::Regressions(failures)
        } else if is_broken(base, new) {
            Self::Broken(new.ending)
        } else {
            let doubt = flaw("the base", base).or_else(|| flaw("the new run", new));
            doubt.or_else(|| shortfall(base, new)).map_or(Self::NoRegression, Self::Inconclusive)
        }
    }

    pub fn status(&self) -> ExitCode {
        match self {
            Self::Regressions(_) | Self::Broken(_) => ExitCode::FAILURE,
            Self::Inconclusive(_) => ExitCode::from(crate::output::ERROR),
            Self::NoRegression => ExitCode::SUCCESS,
        }
    }
}

/// Where both runs were killed, that may be how the job is stopped.
pub fn is_broken(base: &Run, new: &Run) -> bool {
    new.ending == Ending::Panic || (!new.ending.is_deliberate() && base.ending.is_deliberate())
}

/// Why a run is not whole.
fn flaw(name: &str, run: &Run) -> Option<String> {
    if run.ending.is_success() {
        run.lacks_records().then(|| format!("records of {name} are missing"))
    } else {
        Some(format!("{name} {}", run.ending))
    }
}

/// A `main` that returns an error ends in order, and only the work that it left undone shows it.
/// Inner loops are left alone, since a change may well do the same work in fewer of their calls.
fn shortfall(base: &Run, new: &Run) -> Option<String> {
    let (base, new) = (&base.overview, &new.overview);
    let has_new_names = new.scopes.iter().any(|it| base.scope(&it.path).is_none());
    outermost_loops(&base.scopes).find_map(|old| {
        let calls = match new.scope(&old.path) {
            Some(stats) => stats.calls,
            None if has_new_names => return None,
            None => 0,
        };
        (calls < old.calls.div_ceil(2)).then(|| {
            let (path, calls) = (Printable(&old.path), counted(calls, "call"));
            format!("{path} had {calls} in the new run and {} in the base", old.calls)
        })
    })
}

fn outermost_loops(scopes: &[ScopeStats]) -> impl Iterator<Item = &ScopeStats> {
    let mut loop_depth = None;
    scopes.iter().filter(move |stats| {
        if loop_depth.is_some_and(|depth| stats.depth > depth) {
            return false;
        }
        loop_depth = (stats.calls > 1).then_some(stats.depth);
        loop_depth.is_some()
    })
}

impl Display for Conclusion {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Regressions(count) => write!(f, "FAIL: {}", counted(*count, "regression")),
            Self::Broken(ending) => write!(f, "FAIL: the new run {ending}"),
            Self::Inconclusive(why) => write!(f, "inconclusive: nothing on record grew, but {why}"),
            Self::NoRegression => f.write_str("ok: no regression"),
        }
    }
}
