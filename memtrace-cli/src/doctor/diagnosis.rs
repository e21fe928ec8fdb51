//! What the doctor found.

use memtrace::WaitedFor;
use serde::Serialize;

use super::answer::{Answer, Stop};
use super::checks::Check;
use super::cupti::Cupti;
use super::survey::Survey;
use super::timing::Timing;

/// Everything that the doctor found. It is the JSON output.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub memtrace: &'static str,
    pub os: &'static str,
    pub arch: &'static str,
    #[serde(flatten)]
    pub survey: Survey,
    #[serde(flatten)]
    pub cupti: Cupti,
    /// What a default scope waits for, if it can wait at all.
    pub waits_for: Option<WaitedFor>,
    pub memory_limit_bytes: Option<u64>,
    pub rank: u32,
    pub checked_device: u16,
    pub checks: Vec<Finding>,
    pub timings: Vec<Timing>,
}

/// A check and how it ended.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub assumption: &'static str,
    status: &'static str,
    #[serde(flatten)]
    pub stop: Option<Stop>,
}

impl Finding {
    pub fn new(check: &Check, answer: Answer) -> Self {
        let status = match answer {
            Ok(()) => "pass",
            Err(Stop::Fail { .. }) => "fail",
            Err(Stop::Skip { .. }) => "skipped",
        };
        Self { name: check.name, assumption: check.assumption, status, stop: answer.err() }
    }

    pub fn failed(&self) -> bool {
        matches!(self.stop, Some(Stop::Fail { .. }))
    }
}
