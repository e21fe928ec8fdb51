//! Which CUPTI the listener finds.

use std::fmt;

use memtrace_cuda as cuda;
use memtrace_format::units::Printable;
use serde::{Deserialize, Serialize};

use super::answer::Stop;

/// Exactly one of the two is there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cupti {
    /// The library that the listener hears through.
    #[serde(rename = "cupti_path")]
    path: Option<String>,
    /// Why the listener is off.
    #[serde(rename = "cupti_problem")]
    problem: Option<String>,
}

impl Cupti {
    /// Starts the listener.
    pub fn find() -> Self {
        let status = cuda::status().as_ref();
        Self {
            path: status.ok().map(|path| path.display().to_string()),
            problem: status.err().map(ToString::to_string),
        }
    }

    /// For a child that did not live to answer.
    pub fn broken(stop: Stop) -> Self {
        let (Stop::Fail { seen: cause, .. } | Stop::Skip { reason: cause }) = stop;
        Self { path: None, problem: Some(format!("starting it gave no answer: {cause}")) }
    }
}

impl fmt::Display for Cupti {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.problem {
            Some(problem) => write!(f, "none: {}", Printable(problem)),
            None => Printable(self.path.as_deref().unwrap_or_default()).fmt(f),
        }
    }
}
