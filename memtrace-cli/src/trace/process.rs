//! Turns one recording's records into events.
//!
//! Perfetto drops a slice that overlaps another on its track without nesting in it. So a call goes
//! on its thread's track only when it is known to nest there, and otherwise on a track of its own.

use std::collections::BTreeSet;
use std::io;

use crate::input::Checkpoint;
use crate::run::{OpenCalls, describe_process};
use crate::timeline::{Mark, Past, Spikes, Timeline};
use memtrace_analysis::observation::{self, Observation};
use memtrace_analysis::per_space::PerSpace;

use memtrace_format::record::{Header, Opening, Record, Refusal};
use serde_json::json;

use super::device::DeviceTracks;
use super::event::{Events, Phase};
use super::gap::Gaps;
use super::owners;
use super::writer::{Slice, Writer};
use crate::input::Recording;
use crate::output;

/// Later threads are shown by their number alone.
const MAX_NAMED_THREADS: usize = 4096;

pub struct Process<'a, 'out> {
    track: Writer<'a, 'out>,
    file: String,
    header: Header,
    open: OpenCalls,
    /// The synchronous calls that are open.
    stacks: BTreeSet<StackKey>,
    threads: BTreeSet<u64>,
    counters: PerSpace<Counter>,
    gaps: Gaps,
    merged_slices: u64,
    refusals: PerSpace<Option<Refusal>>,
    devices: DeviceTracks,
    /// For its owners.
    timeline: Timeline,
}

impl<'a, 'out> Process<'a, 'out> {
    pub fn new(
        events: &'a mut Events<'out>,
        recording: &Recording,
        pid: u64,
        origin_ms: u64,
    ) -> Self {
        let offset_ns =
            recording.header.start_unix_ms.saturating_sub(origin_ms).saturating_mul(1_000_000);
        let (open, stacks, threads, counters, refusals) = Default::default();
        let (file, header) = (recording.name.clone(), recording.header.clone());
        Self {
            track: Writer { events, pid, offset_ns },
            file,
            header,
            open,
            stacks,
            threads,
            counters,
            gaps: Gaps::default(),
            merged_slices: 0,
            refusals,
            devices: DeviceTracks::default(),
            timeline: Timeline::new(owners::DETAIL),
        }
    }

    pub fn add(&mut self, record: Record<'_>) -> io::Result<()> {
        self.gaps.add(record);
        self.timeline.add(record);
        match record {
            Record::Open(opening) => {
                self.count(observation::at_entry(opening), opening.start_ns)?;
                if !opening.is_async {
                    self.stacks.insert(StackKey::of(opening));
                    if self.threads.len() < MAX_NAMED_THREADS {
                        self.threads.insert(opening.thread);
                    }
                }
                for unfollowed in self.open.open(opening) {
                    self.stacks.remove(&StackKey::of(&unfollowed));
                }
            }
            Record::Report(report) => {
                self.header.rank = report.rank.unwrap_or(self.header.rank);
                self.devices.note(report);
                let thread = self.open.close(report.id).and_then(|opening| self.leave(&opening));
                let (start_ns, end_ns) = (report.start_ns, Some(observation::end_ns(report)));
                let slice = Slice { name: &report.scope, id: report.id, thread, start_ns, end_ns };
                self.track.slice(&slice, report)?;
                self.count(observation::at_exit(report), start_ns)?;
            }
            Record::Close(closing) => {
                if let Some(opening) = self.open.close(closing.id) {
                    let thread = self.leave(&opening);
                    self.track.unreported(&opening, thread, Some(closing.at_ns))?;
                }
            }
            Record::Dropped(_) => {
                // The calls that are still open are listed again.
                self.open.forget_all();
                self.stacks.clear();
            }
            Record::DeviceTime(time) => self.devices.write(&mut self.track, time)?,
            Record::Sample(sample) => self.count(observation::levels_in(sample), sample.at_ns)?,
            Record::Refusal(refusal) => self.refuse(refusal)?,
            Record::Peak(peak) => {
                let level = observation::of_holdings(&peak.holdings, peak.at_ns);
                if let Some((_, counter)) = self.counters.entry(&level) {
                    counter.peak = level.bytes.map(|bytes| Mark { at_ns: peak.at_ns, bytes });
                }
            }
            Record::Header(_) | Record::History(_) | Record::End(_) => {}
        }
        Ok(())
    }

    /// Draws what a checkpoint knows of missing records. Each stretch of merged calls is one slice.
    pub fn restore(&mut self, checkpoint: &Checkpoint) -> io::Result<()> {
        let missing =
            || Past { lanes: self.timeline.missing_calls(&checkpoint.facts), ..Past::default() };
        let of_facts = checkpoint.past.is_none().then(missing).unwrap_or_default();
        let past = checkpoint.past.as_ref().unwrap_or(&of_facts);
        self.timeline.restore(&checkpoint.facts, checkpoint.past.as_ref());
        for line in &past.lines {
            let Some((space, counter)) =
                self.counters.of(line.space.resource, line.space.device.as_deref())
            else {
                continue;
            };
            let name = space.label();
            counter.spikes = Spikes::default();
            for point in &line.points {
                counter.spikes.mark(point.into());
                counter.highest = counter.highest.max(point.bytes);
                if self.gaps.contain(point.at_ns) {
                    self.track.counter(&name, point.at_ns, point.bytes)?;
                }
            }
        }
        for lane in &past.lanes {
            let name = format!("{} (merged)", lane.path);
            for calls in lane.bars.iter().filter(|calls| self.gaps.lack_one_of(calls)) {
                // Calls are numbered up from 1.
                self.merged_slices += 1;
                let (id, end_ns) = (u64::MAX - self.merged_slices, Some(calls.end_ns));
                let slice =
                    Slice { name: &name, id, thread: None, start_ns: calls.start_ns, end_ns };
                let args = json!({ "calls": calls.count, "total_ns": calls.total_ns });
                self.track.slice(&slice, args)?;
            }
        }
        self.gaps.note_checkpoint();
        Ok(())
    }

    /// A damaged line may have ended any open call, which would then seem to cover all that
    /// follows. So those calls move to tracks of their own.
    pub fn note_damaged_line(&mut self) {
        self.stacks.clear();
    }

    /// Writes the calls that never ended, the last failures, the owners, and the names.
    pub fn finish(mut self) -> io::Result<()> {
        for note in self.gaps.notes() {
            output::tell("note", format_args!("{}: {note}", self.file));
        }
        for opening in self.open.openings() {
            let thread = self.stacks.contains(&StackKey::of(opening)).then_some(opening.thread);
            self.track.unreported(opening, thread, None)?;
        }
        for refusal in self.refusals.into_vec().into_iter().filter_map(|(_, last)| last) {
            self.track.refusal(&refusal)?;
        }
        // A peak outside scopes, or in calls whose records are gone, has only its own record.
        for (space, counter) in self.counters.iter() {
            if let Some(peak) =
                counter.peak.filter(|it| it.bytes - it.bytes / 100 > counter.highest)
            {
                self.track.counter(&space.label(), peak.at_ns, peak.bytes)?;
            }
        }
        owners::write(&mut self.track, &self.timeline)?;
        self.devices.write_names(&mut self.track)?;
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
        self.threads.iter().try_for_each(|&thread| self.track.thread_name(thread, "thread"))
    }

    /// A failure is recorded again when more is known of it, so it is marked only once another
    /// takes its place.
    fn refuse(&mut self, refusal: &Refusal) -> io::Result<()> {
        let level = observation::of_holdings(&refusal.holdings, refusal.at_ns);
        let Some((_, last)) = self.refusals.entry(&level) else { return Ok(()) };
        match last.replace(refusal.clone()) {
            Some(earlier) if earlier.at_ns == refusal.at_ns => return Ok(()),
            Some(earlier) => self.track.refusal(&earlier)?,
            None => {}
        }
        self.count(std::iter::once(level), refusal.at_ns)
    }

    /// Takes a call off its thread's stack, and returns the thread if the call was on top.
    fn leave(&mut self, opening: &Opening) -> Option<u64> {
        let key = StackKey::of(opening);
        let was_stacked = self.stacks.remove(&key);
        let is_outlived =
            self.stacks.range(key..).next().is_some_and(|later| later.thread == opening.thread);
        (was_stacked && !is_outlived).then_some(opening.thread)
    }

    /// Moves the counters to the observations at one edge of the call that began at `start_ns`.
    fn count<'r>(
        &mut self,
        observations: impl Iterator<Item = Observation<'r>>,
        start_ns: u64,
    ) -> io::Result<()> {
        for observation in observations {
            let Some((space, counter)) = self.counters.entry(&observation) else { continue };
            let spike = (counter.spikes.add(&observation, start_ns))
                .map(|(at_ns, peak)| Mark { at_ns, bytes: peak.bytes });
            let edge = observation.bytes.map(|bytes| Mark { at_ns: observation.at_ns, bytes });
            for mark @ Mark { at_ns, bytes } in spike.into_iter().chain(edge) {
                if counter.moves_to(mark) {
                    let name = counter.name.get_or_insert_with(|| space.label());
                    self.track.counter(name, at_ns, bytes)?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Counter {
    name: Option<String>,
    /// The latest point written.
    latest: Option<Mark>,
    highest: u64,
    peak: Option<Mark>,
    spikes: Spikes,
}

impl Counter {
    /// Whether the point is worth writing: a counter holds its value until the next.
    fn moves_to(&mut self, mark: Mark) -> bool {
        self.highest = self.highest.max(mark.bytes);
        match self.latest {
            Some(latest) if mark.at_ns < latest.at_ns => {}
            Some(latest) if mark.bytes == latest.bytes => return false,
            _ => self.latest = Some(mark),
        }
        true
    }
}

/// Orders open calls by thread, and on each thread from the outermost to the innermost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct StackKey {
    thread: u64,
    start_ns: u64,
    id: u64,
}

impl StackKey {
    fn of(opening: &Opening) -> Self {
        Self { thread: opening.thread, start_ns: opening.start_ns, id: opening.id }
    }
}
