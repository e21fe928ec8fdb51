//! What all of one process's records add up to.

use serde::Serialize;

use super::memory::{Levels, Memory};
use super::observation::{self, Observation};
use super::open::{OpenCall, OpenCalls};
use super::overview::Overview;
use super::shard::{self, SHARDS, Shard};
use super::space::PerSpace;
use super::tree::Tree;
use crate::model::record::{End, Header, Record};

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
    /// Whether the recorder was shut down in order.
    pub ended: bool,
    /// How much the size cap removed.
    pub dropped_bytes: u64,
    /// How many lines were skipped.
    pub damaged_lines: u64,
    /// The process's highest and last levels.
    pub memory: Vec<Memory>,
    /// The calls that never ended, oldest first.
    pub open: Vec<OpenCall>,
    /// How many older calls were given up on because too many were open at once.
    pub unfollowed_calls: u64,
    /// The tree and the verdicts.
    #[serde(flatten)]
    pub overview: Overview,
}

/// Every record so far, in bounded memory.
///
/// A live summary holds the same shards and tree, each behind a lock of its own, and gets only
/// reports. So the overview depends on nothing but the reports and the end.
#[derive(Debug, Default)]
pub struct Analysis {
    shards: [Shard; SHARDS],
    tree: Tree,
    /// With the rank of the latest report that has one.
    header: Header,
    levels: PerSpace<Levels>,
    open: OpenCalls,
    latest_ns: u64,
    dropped_bytes: u64,
    end: Option<End>,
}

impl Analysis {
    /// Adds the next record.
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Header(header) => self.header.clone_from(header),
            Record::Open(opening) => {
                self.observe(observation::at_entry(opening));
                self.open.open(opening);
                self.reach(opening.start_ns);
            }
            Record::Report(report) => {
                let shard = &mut self.shards[shard::index_for(report)];
                if !shard.absorbs(report) {
                    shard.pass_on(report, &mut self.tree);
                }
                self.observe(observation::at_exit(report));
                self.open.close(report.id);
                self.header.rank = report.rank.unwrap_or(self.header.rank);
                self.reach(observation::end_ns(report));
            }
            Record::Close(closing) => {
                self.open.close(closing.id);
                self.reach(closing.at_ns);
            }
            Record::Sample(_) | Record::Peak(_) | Record::Refusal(_) => {}
            Record::Dropped(dropped) => self.dropped_bytes = dropped.bytes,
            Record::End(end) => {
                self.end = Some(end.clone());
                self.reach(end.at_ns);
            }
        }
    }

    /// Notes that a line could not be read. It may have been any record.
    pub fn note_damaged_line(&mut self) {
        self.open.note_damaged_line();
    }

    /// The tree and the verdicts.
    pub fn overview(&self) -> Overview {
        let live_now = self.end.as_ref().map(|end| &end.heap_live_bytes);
        shard::settled(&self.tree, &self.shards).overview(live_now)
    }

    /// Everything that the records say, under the name of the `file` that they came from.
    pub fn run(&self, file: String) -> Run {
        let Header { rank, pid, ref host, start_unix_ms, memory_limit_bytes, .. } = self.header;
        let (ended, open) = (self.end.is_some(), self.open.calls());
        let damaged_lines = self.open.damaged_lines();
        // A call with no record of its end may have gone higher than any that has one.
        let whole = ended && open.is_empty() && self.dropped_bytes == 0 && damaged_lines == 0;
        let memory = (self.levels.iter())
            .map(|(space, levels)| levels.memory(space.clone(), memory_limit_bytes, whole))
            .collect();
        Run {
            file,
            rank,
            pid,
            host: host.clone(),
            start_unix_ms,
            duration_ns: self.latest_ns,
            ended,
            dropped_bytes: self.dropped_bytes,
            damaged_lines,
            memory,
            open,
            unfollowed_calls: self.open.unfollowed(),
            overview: self.overview(),
        }
    }

    fn observe<'a>(&mut self, observations: impl Iterator<Item = Observation<'a>>) {
        for observation in observations {
            if let Some((_, levels)) = self.levels.entry(&observation) {
                levels.add(&observation);
            }
        }
    }

    fn reach(&mut self, at_ns: u64) {
        self.latest_ns = self.latest_ns.max(at_ns);
    }
}
