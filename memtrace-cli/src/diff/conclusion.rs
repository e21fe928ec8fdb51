//! What a comparison comes to.

use std::fmt::{self, Display, Formatter};

use memtrace::__private::analysis::Run;
use memtrace::__private::render::counted;

pub enum Conclusion {
    Regressions(u64),
    /// The base ran to its end, and the new run did not.
    CutOff,
    /// Nothing has grown, as far as the recordings go. This says why that is not all of the runs.
    Inconclusive(&'static str),
    NoRegression,
}

impl Conclusion {
    pub fn new(failures: u64, base: &Run, new: &Run) -> Self {
        match (base.ended, new.ended) {
            _ if failures > 0 => Self::Regressions(failures),
            (true, false) => Self::CutOff,
            (false, true) => Self::Inconclusive("the base was cut off"),
            // As they are by a program that always leaves through `process::exit`.
            (false, false) => Self::Inconclusive("both runs were cut off"),
            _ if new.partial => Self::Inconclusive("records of the new run are missing"),
            _ if base.partial => Self::Inconclusive("records of the base are missing"),
            _ => Self::NoRegression,
        }
    }

    pub fn fails(&self) -> bool {
        matches!(self, Self::Regressions(_) | Self::CutOff)
    }
}

impl Display for Conclusion {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Regressions(count) => write!(f, "FAIL: {}", counted(*count, "regression")),
            Self::CutOff => {
                f.write_str("FAIL: the new run was cut off, and the base ran to its end")
            }
            Self::Inconclusive(why) => write!(f, "inconclusive: nothing on record grew, but {why}"),
            Self::NoRegression => f.write_str("ok: no regression"),
        }
    }
}
