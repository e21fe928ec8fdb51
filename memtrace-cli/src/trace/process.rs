//! Turns one recording's records into events.
//!
//! Perfetto drops a slice that overlaps another on its track without nesting in it. So a call goes
//! on its thread's track only when it is known to nest there, and otherwise on a track of its own.

use std::collections::BTreeSet;
use std::io;

use memtrace::__private::recording::{Header, Opening};
use memtrace::__private::units::Bytes;
use serde::Serialize;
use serde_json::json;

use super::event::{Event, Events, OwnTrack, Phase, Time};
use crate::input::{Record, Recording};
use crate::output;
use crate::reading::{self, PerGauge, Reading};
use crate::run::{OpenCalls, describe_process};
use crate::spikes::Spikes;

/// Later threads are shown by their number alone.
const MAX_NAMED_THREADS: usize = 4096;

pub struct Process<'a, 'out> {
    track: Writer<'a, 'out>,
    file: String,
    header: Header,
    open: OpenCalls,
    /// The synchronous calls that are open: the thread, the start and the id of each.
    stacks: BTreeSet<(u64, u64, u64)>,
    threads: BTreeSet<u64>,
    counters: PerGauge<Counter>,
}

/// Writes events with one pid, on the trace's clock.
struct Writer<'a, 'out> {
    events: &'a mut Events<'out>,
    pid: u64,
    offset_ns: u64,
}

/// A call, with the thread whose track it nests on, if any.
struct Slice<'a> {
    name: &'a str,
    id: u64,
    thread: Option<u64>,
    start_ns: u64,
    end_ns: Option<u64>,
}

impl<'a, 'out> Process<'a, 'out> {
    pub fn new(
        events: &'a mut Events<'out>,
        recording: &Recording,
        pid: u64,
        origin_ms: u64,
    ) -> Self {
        let offset_ns = (recording.header.start_unix_ms - origin_ms).saturating_mul(1_000_000);
        let (open, stacks, threads, counters) = Default::default();
        let (file, header) = (recording.name.clone(), recording.header.clone());
        Self {
            track: Writer { events, pid, offset_ns },
            file,
            header,
            open,
            stacks,
            threads,
            counters,
        }
    }

    pub fn add(&mut self, record: Record) -> io::Result<()> {
        match record {
            Record::Open(opening) => {
                self.count(reading::at_entry(&opening), opening.start_ns)?;
                if !opening.is_async {
                    self.stacks.insert(stack_key(&opening));
                    if self.threads.len() < MAX_NAMED_THREADS {
                        self.threads.insert(opening.thread);
                    }
                }
                if let Some(unfollowed) = self.open.open(opening) {
                    self.stacks.remove(&stack_key(&unfollowed));
                }
            }
            Record::Scope(report) => {
                self.header.rank = report.rank.unwrap_or(self.header.rank);
                let thread = self.open.close(report.id).and_then(|opening| self.leave(&opening));
                let (start_ns, end_ns) = (report.start_ns, Some(reading::end_ns(&report)));
                let slice = Slice { name: &report.scope, id: report.id, thread, start_ns, end_ns };
                self.track.slice(&slice, &report)?;
                self.count(reading::at_exit(&report), start_ns)?;
            }
            Record::Close(closing) => {
                if let Some(opening) = self.open.close(closing.id) {
                    let thread = self.leave(&opening);
                    self.track.unreported(&opening, thread, Some(closing.at_ns))?;
                }
            }
            Record::Dropped(dropped) => {
                let (file, size) = (&self.file, Bytes(dropped.bytes));
                let note = "older records were dropped at the size cap";
                output::tell("note", format_args!("{file}: {note} ({size})"));
            }
            // The line may have ended any open call, which would then seem to cover all that follows.
            Record::Damaged => self.stacks.clear(),
            Record::End(_) => {}
        }
        Ok(())
    }

    /// Writes the calls that never ended, and the names.
    pub fn finish(mut self) -> io::Result<()> {
        for opening in self.open.openings() {
            let thread = self.stacks.contains(&stack_key(opening)).then_some(opening.thread);
            self.track.unreported(opening, thread, None)?;
        }
        let Header { rank, pid, host, .. } = self.header;
        let name = describe_process(rank, pid, host.as_deref());
        self.track.write(
            "process_name",
            Phase::Metadata { tid: None },
            0,
            json!({ "name": name }),
        )?;
        let order = json!({ "sort_index": rank });
        self.track.write("process_sort_index", Phase::Metadata { tid: None }, 0, order)?;
        self.threads.iter().try_for_each(|&thread| {
            let name = json!({ "name": "thread" });
            self.track.write("thread_name", Phase::Metadata { tid: Some(thread) }, 0, name)
        })
    }

    /// Takes a call off its thread's stack, and returns the thread if the call was on top.
    fn leave(&mut self, opening: &Opening) -> Option<u64> {
        let key = stack_key(opening);
        let was_stacked = self.stacks.remove(&key);
        let is_outlived =
            self.stacks.range(key..).next().is_some_and(|later| later.0 == opening.thread);
        (was_stacked && !is_outlived).then_some(opening.thread)
    }

    /// Moves the counters to the readings at one edge of the call that began at `start_ns`.
    fn count<'r>(
        &mut self,
        readings: impl Iterator<Item = Reading<'r>>,
        start_ns: u64,
    ) -> io::Result<()> {
        for reading in readings {
            let Some((gauge, counter)) = self.counters.entry(&reading) else { continue };
            let spike =
                counter.spikes.add(&reading, start_ns).map(|(at_ns, peak)| (at_ns, peak.bytes));
            for (at_ns, bytes) in
                spike.into_iter().chain(reading.bytes.map(|it| (reading.at_ns, it)))
            {
                if counter.moves_to(at_ns, bytes) {
                    let name = counter.name.get_or_insert_with(|| gauge.label());
                    self.track.write(name, Phase::Counter, at_ns, Level { bytes })?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Counter {
    name: Option<String>,
    /// The time and the value of the latest point written.
    latest: Option<(u64, u64)>,
    spikes: Spikes,
}

impl Counter {
    /// Whether the point is worth writing: a counter holds its value until the next.
    fn moves_to(&mut self, at_ns: u64, bytes: u64) -> bool {
        match self.latest {
            Some((latest_ns, _)) if at_ns < latest_ns => {}
            Some((_, latest)) if bytes == latest => return false,
            _ => self.latest = Some((at_ns, bytes)),
        }
        true
    }
}

#[derive(Serialize)]
struct Level {
    bytes: u64,
}

fn stack_key(opening: &Opening) -> (u64, u64, u64) {
    (opening.thread, opening.start_ns, opening.id)
}

impl Writer<'_, '_> {
    /// A call that has only its opening to describe it.
    fn unreported(
        &mut self,
        opening: &Opening,
        thread: Option<u64>,
        end_ns: Option<u64>,
    ) -> io::Result<()> {
        let Opening { id, start_ns, .. } = *opening;
        self.slice(&Slice { name: &opening.scope, id, thread, start_ns, end_ns }, opening)
    }

    fn slice(&mut self, slice: &Slice<'_>, args: impl Serialize) -> io::Result<()> {
        let Slice { name, id, thread, start_ns, end_ns } = *slice;
        let phase = match (thread, end_ns) {
            (Some(tid), Some(end_ns)) => {
                Phase::Complete { tid, dur: Time(end_ns.saturating_sub(start_ns)) }
            }
            (Some(tid), None) => Phase::Begin { tid },
            (None, _) => Phase::AsyncBegin(OwnTrack(id)),
        };
        self.write(name, phase, start_ns, args)?;
        match (thread, end_ns) {
            (None, Some(end_ns)) => {
                self.write(name, Phase::AsyncEnd(OwnTrack(id)), end_ns, json!({}))
            }
            _ => Ok(()),
        }
    }

    fn write(
        &mut self,
        name: &str,
        phase: Phase,
        at_ns: u64,
        args: impl Serialize,
    ) -> io::Result<()> {
        let ts = Time(at_ns.saturating_add(self.offset_ns));
        self.events.write(&Event { name, phase, ts, pid: self.pid, args })
    }
}
