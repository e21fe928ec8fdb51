//! Feeds a recording to the analysis, and follows what only a recording has: gaps and open calls.

use memtrace_analysis::counts::{Counts, Levels};
use memtrace_analysis::latest::Latest;
use memtrace_analysis::observation;
use memtrace_analysis::overview::Overview;
use memtrace_analysis::peak::Peak;
use memtrace_format::ending::Ending;
use memtrace_format::record::{Dropped, Header, Record};
use memtrace_format::space::{Resource, SpaceId};

use super::memory::Memory;
use super::open::OpenCalls;
use super::summary::Run;
use crate::input::Entry;

/// Every entry so far, in bounded memory.
#[derive(Debug, Default)]
pub struct Reader {
    counts: Counts,
    latest: Latest,
    /// The levels that no report has: a live summary never sees those.
    between_reports: Levels,
    /// With the rank of the latest report that has one.
    header: Header,
    mapped_file_bytes: Option<u64>,
    latest_ns: u64,
    open: OpenCalls,
    dropped: Dropped,
    /// Whether records are missing that no checkpoint has made up for.
    has_gap: bool,
}

impl Reader {
    pub fn add(&mut self, entry: Entry<'_>) {
        match entry {
            Entry::Record(record) => self.add_record(record),
            Entry::Checkpoint(checkpoint) => {
                checkpoint.facts.rows.iter().for_each(|row| self.reach(row.last_end_ns()));
                (self.counts, self.has_gap) = (checkpoint.facts.into(), false);
            }
            Entry::DamagedLine => self.open.note_damaged_line(),
        }
    }

    fn add_record(&mut self, record: Record<'_>) {
        self.counts.add(record);
        self.latest.add(record);
        let levels = &mut self.between_reports;
        match record {
            Record::Header(header) => self.header.clone_from(header),
            Record::Open(opening) => {
                observation::at_entry(opening).for_each(|it| levels.note(&it));
                self.open.open(opening);
                self.reach(opening.start_ns);
            }
            Record::Report(report) => {
                self.open.close(report.id);
                self.header.rank = report.rank.unwrap_or(self.header.rank);
                self.reach(observation::end_ns(report));
            }
            Record::Close(closing) => {
                self.open.close(closing.id);
                self.reach(closing.at_ns);
            }
            Record::Sample(sample) => {
                observation::sampled(sample).for_each(|it| levels.note(&it));
                self.mapped_file_bytes = self.mapped_file_bytes.max(sample.rss_file_bytes);
                self.reach(sample.at_ns);
            }
            Record::Refusal(refusal) => {
                levels.note(&observation::of_holdings(&refusal.holdings, refusal.at_ns));
                self.reach(refusal.at_ns);
            }
            Record::Dropped(dropped) => {
                (self.dropped, self.has_gap) = (self.dropped.or_more(*dropped), true);
                self.open.forget_all();
            }
            Record::End(end) => self.reach(end.at_ns),
            Record::Peak(_) | Record::History(_) | Record::DeviceTime(_) => {}
        }
    }

    fn reach(&mut self, at_ns: u64) {
        self.latest_ns = self.latest_ns.max(at_ns);
    }

    /// Everything that the entries say, under the name of the `file` that they came from.
    pub fn run(&self, file: String) -> Run {
        let Header { rank, pid, ref host, start_unix_ms, unwritten_calls, .. } = self.header;
        let ending =
            self.latest.end().map_or(Ending::CutShort, |it| it.ending.unwrap_or(Ending::Orderly));
        // A full disk has no room for a notice, and only the header tells of it.
        let partial = self.has_gap || unwritten_calls > self.dropped.unwritten_calls;
        let (damaged_lines, mut facts) = (self.open.damaged_lines(), self.counts.facts());
        let mut levels = facts.levels.clone();
        levels.merge(&self.between_reports);
        if ending == Ending::CutShort {
            // The calls that were cut short have no report, but their openings have levels.
            facts.levels.clone_from(&levels);
        }
        let mut overview = memtrace_analysis::overview_of(&facts, &self.latest);
        for peak in overview.peaks.iter_mut().filter(|peak| peak.owners.is_empty()) {
            peak.exact &= !(partial || damaged_lines > 0) || peak.resource == Resource::Rss;
        }
        let mut open = self.open.calls();
        open.iter_mut().for_each(|call| overview.names.show(&mut call.path));
        Run {
            file,
            rank,
            pid,
            host: host.clone(),
            start_unix_ms,
            duration_ns: self.latest_ns,
            ended: !matches!(ending, Ending::CutShort | Ending::Signal { .. }),
            ending,
            dropped_bytes: self.dropped.bytes,
            unwritten_bytes: self.dropped.unwritten_bytes,
            unwritten_calls: self.dropped.unwritten_calls.max(unwritten_calls),
            partial,
            damaged_lines,
            mapped_file_bytes: self
                .mapped_file_bytes
                .or_else(|| levels.each().find_map(|(_, level)| level.mapped)),
            memory: self.memory(levels, &overview),
            open,
            unfollowed_calls: self.open.unfollowed(),
            overview,
        }
    }

    fn memory(&self, mut levels: Levels, overview: &Overview) -> Vec<Memory> {
        overview.peaks.iter().for_each(|peak| levels.note(&observation::of_peak(peak)));
        let memory = |(space, level): &(SpaceId, memtrace_analysis::counts::Level)| {
            // So that a run has one peak, wherever it is printed.
            let peak = overview
                .peaks
                .iter()
                .find(|it: &&Peak| space.is(it.resource, it.device.as_deref()));
            let held = self.latest.holdings_of(space);
            let mut last_owners = held.map(|(_, it)| it.owners.clone()).unwrap_or_default();
            overview.names.show_owners(&mut last_owners);
            let host_limit_bytes =
                self.header.memory_limit_bytes.filter(|_| space.device.is_none());
            Memory {
                space: space.clone(),
                peak_bytes: peak.map_or(level.highest, |it| it.bytes),
                peak_exact: peak.is_some_and(|it| it.exact),
                last_bytes: level.last.map(|(_, bytes)| bytes),
                last_at_ns: level.last.map(|(at_ns, _)| at_ns),
                last_reserved_bytes: level.last_reserved.map(|(_, bytes)| bytes),
                last_owners,
                last_owners_at_ns: held.map(|(at_ns, _)| at_ns),
                limit_bytes: level.limit_bytes.or(host_limit_bytes).filter(|&limit| limit > 0),
            }
        };
        levels.each().map(memory).collect()
    }
}
