//! What one recording adds up to.

mod memory;
mod open;

use std::path::Path;

use memtrace::__private::Analysis;
use memtrace::__private::recording::Header;
use memtrace::__private::units::{Bytes, Printable};
use memtrace::summary::Overview;
use serde::Serialize;

use crate::input::{self, Record, Recording};
use crate::output::counted;
use crate::reading::{self, PerGauge};
pub use memory::Memory;
pub use open::{OpenCall, OpenCalls};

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

impl Run {
    /// Reads a whole recording, and shows each record to `observe` on the way.
    pub fn read(path: &Path, mut observe: impl FnMut(&Record)) -> Result<Self, input::Error> {
        let recording = Recording::open(path)?;
        let mut tally = Tally::new(&recording);
        recording.read::<input::Error>(|record| {
            observe(&record);
            tally.add(record);
            Ok(())
        })?;
        Ok(tally.finish())
    }

    /// Why the figures may cover less than the whole run, a sentence for each reason.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.dropped_bytes > 0 {
            caveats.push(format!(
                "older records were dropped at the size cap ({}): the figures cover only the newest",
                Bytes(self.dropped_bytes)
            ));
        }
        if self.damaged_lines > 0 {
            caveats.push(format!(
                "the figures leave out {}",
                counted(self.damaged_lines, "damaged line")
            ));
        }
        if self.unfollowed_calls > 0 {
            let calls = counted(self.unfollowed_calls, "older call");
            caveats.push(format!("too many calls were open at once: {calls} may be open as well"));
        }
        if !self.ended {
            caveats.push(
                "the recording has no end: the process was killed, exited abruptly or is still running"
                    .to_owned(),
            );
        }
        caveats
    }

    /// `rank 2, pid 4242 on node7`.
    pub fn process(&self) -> String {
        describe_process(self.rank, self.pid, self.host.as_deref())
    }
}

/// Names a process for people.
pub fn describe_process(rank: u32, pid: u32, host: Option<&str>) -> String {
    let host = host.map(|host| format!(" on {}", Printable(host))).unwrap_or_default();
    format!("rank {rank}, pid {pid}{host}")
}

/// A [`Run`] in the making, in bounded memory.
struct Tally {
    run: Run,
    memory_limit_bytes: Option<u64>,
    analysis: Analysis,
    levels: PerGauge<memory::Levels>,
    open: OpenCalls,
}

impl Tally {
    fn new(recording: &Recording) -> Self {
        let Header { rank, pid, ref host, start_unix_ms, memory_limit_bytes, .. } =
            recording.header;
        let run = Run {
            file: recording.name.clone(),
            rank,
            pid,
            host: host.clone(),
            start_unix_ms,
            duration_ns: 0,
            ended: false,
            dropped_bytes: 0,
            damaged_lines: 0,
            memory: Vec::new(),
            open: Vec::new(),
            unfollowed_calls: 0,
            overview: Overview::default(),
        };
        let (analysis, levels, open) = Default::default();
        Self { run, memory_limit_bytes, analysis, levels, open }
    }

    fn add(&mut self, record: Record) {
        let at_ns = match record {
            Record::Open(opening) => {
                self.note_levels(reading::at_entry(&opening));
                let start_ns = opening.start_ns;
                self.open.open(opening);
                start_ns
            }
            Record::Scope(report) => {
                self.note_levels(reading::at_exit(&report));
                self.open.close(report.id);
                self.analysis.add(&report);
                self.run.rank = report.rank.unwrap_or(self.run.rank);
                reading::end_ns(&report)
            }
            Record::Close(closing) => {
                self.open.close(closing.id);
                closing.at_ns
            }
            Record::End(end) => {
                self.analysis.set_live(&end.heap_live_bytes);
                self.run.ended = true;
                end.at_ns
            }
            Record::Dropped(dropped) => return self.run.dropped_bytes = dropped.bytes,
            Record::Damaged => {
                self.open.doubt();
                return self.run.damaged_lines += 1;
            }
        };
        self.run.duration_ns = self.run.duration_ns.max(at_ns);
    }

    fn note_levels<'a>(&mut self, readings: impl Iterator<Item = reading::Reading<'a>>) {
        for reading in readings {
            if let Some((_, levels)) = self.levels.entry(&reading) {
                levels.add(&reading);
            }
        }
    }

    fn finish(self) -> Run {
        let Self { mut run, memory_limit_bytes, analysis, levels, open } = self;
        run.overview = analysis.overview();
        run.unfollowed_calls = open.unfollowed();
        run.open = open.into_calls();
        // A call with no line for its end may have gone higher than any that has one.
        let whole =
            run.ended && run.open.is_empty() && run.dropped_bytes == 0 && run.damaged_lines == 0;
        run.memory = (levels.into_vec().into_iter())
            .map(|(gauge, levels)| levels.finish(gauge, memory_limit_bytes, whole))
            .collect();
        run
    }
}
