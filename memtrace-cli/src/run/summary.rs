//! A run, as every command takes it.

use memtrace_analysis::importance;
use memtrace_analysis::names::Names;
use memtrace_analysis::overview::Overview;
use memtrace_format::ending::Ending;
use serde::Serialize;

use super::memory::Memory;
use super::open::OpenCall;

/// One process's recording, summed up. Its fields are the keys of `report --json`.
#[derive(Debug, Serialize)]
pub struct Run {
    /// The file as the user named it.
    pub file: String,
    /// The last rank that the process knew.
    pub rank: u32,
    /// The process id.
    pub pid: u32,
    /// The machine's name.
    pub host: Option<String>,
    /// What the times count from.
    pub start_unix_ms: u64,
    /// The latest moment on record.
    pub duration_ns: u64,
    /// Whether the recorder was shut down in order, and not by a signal.
    pub ended: bool,
    /// How the run ended.
    #[serde(flatten)]
    pub ending: Ending,
    /// How much the size cap removed.
    pub dropped_bytes: u64,
    /// How much could not be written, as on a full disk.
    pub unwritten_bytes: u64,
    /// How many calls' reports are among that.
    pub unwritten_calls: u64,
    /// Whether the figures leave out such records, because no checkpoint stands in for them.
    pub partial: bool,
    /// How many lines were skipped.
    pub damaged_lines: u64,
    /// The process's highest and last levels.
    pub memory: Vec<Memory>,
    /// The most of the resident set that was seen to be mapped files.
    pub mapped_file_bytes: Option<u64>,
    /// The calls that never ended, oldest first.
    pub open: Vec<OpenCall>,
    /// How many older calls were given up on because too many were open at once.
    pub unfollowed_calls: u64,
    /// The tree and the verdicts.
    #[serde(flatten)]
    pub overview: Overview,
}

impl Run {
    /// Whether the figures leave out some of what happened.
    pub fn lacks_records(&self) -> bool {
        self.partial || self.damaged_lines > 0
    }

    /// Every path once, the most important first. Those that were open at the end lead.
    pub fn ranked_paths(&self) -> Vec<&str> {
        importance::ranked(&self.overview, self.open.iter().rev().map(|call| &*call.path))
    }

    /// How the paths in the records differ from those here.
    pub fn names(&self) -> &Names {
        &self.overview.names
    }
}
