//! What all of one process's records add up to.

use serde::{Deserialize, Serialize};

use super::device_time::DeviceTimes;
use super::latest::Latest;
use super::memory::{Levels, Memory};
use super::names::Names;
use super::observation::{self, Observation};
use super::open::{OpenCall, OpenCalls};
use super::overview::Overview;
use super::peak::Peak;
use super::shard::{self, SHARDS, Shard};
use super::sighting::Sightings;
use super::space::PerSpace;
use super::tree::Tree;
use crate::model::ending::Ending;
use crate::model::holdings::Holdings;
use crate::model::record::{Closing, Dropped, Header, Record};
use crate::model::report::Report;
use crate::model::resource::Resource;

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
    /// The most of the resident set that was seen to be mapped files, or shared memory.
    pub mapped_file_bytes: Option<u64>,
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
/// A live summary holds the same shards, sightings and tree behind locks, and gets only reports
/// and device times. So the overview of a run that ended depends on nothing but those and what
/// `Latest` keeps.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Analysis {
    shards: [Shard; SHARDS],
    sightings: [Sightings; SHARDS],
    tree: Tree,
    device_times: DeviceTimes,
    latest: Latest,
    /// With the rank of the latest report that has one.
    header: Header,
    levels: PerSpace<Levels>,
    mapped_file_bytes: Option<u64>,
    latest_ns: u64,
    // The rest is about the recording and not the run, and is no part of a checkpoint.
    #[serde(skip)]
    open: OpenCalls,
    #[serde(skip)]
    dropped: Dropped,
    /// How many calls the header says could not be written. A full disk has no room for a notice.
    #[serde(skip)]
    unwritten_calls: u64,
    /// Whether records are missing that no checkpoint has made up for.
    #[serde(skip)]
    is_partial: bool,
}

/// The overview of a run, live or recorded.
pub(crate) fn overview(
    tree: &Tree,
    seen: Sightings,
    device_times: &DeviceTimes,
    latest: &Latest,
) -> Overview {
    let mut overview = tree.overview(latest.end());
    overview.scopes.iter_mut().for_each(|stats| device_times.fill_in(stats));
    Overview { peaks: latest.peaks(seen), out_of_memory: latest.out_of_memory(), ..overview }
        .into_shown()
}

impl Run {
    /// Whether the figures leave out some of what happened.
    pub fn lacks_records(&self) -> bool {
        self.partial || self.damaged_lines > 0
    }

    /// How the paths in the records differ from those here.
    pub fn names(&self) -> &Names {
        &self.overview.names
    }
}

impl Analysis {
    /// Adds the next record.
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Open(opening) => drop(self.open.open(opening)),
            Record::Report(&Report { id, .. }) | Record::Close(&Closing { id, .. }) => {
                self.open.close(id);
            }
            _ => {}
        }
        self.add_to_figures(record);
    }

    /// Like [`add`](Self::add), without following the open calls, which no checkpoint holds.
    pub(super) fn add_to_figures(&mut self, record: Record<'_>) {
        self.latest.add(record);
        match record {
            Record::Header(header) => {
                self.header.clone_from(header);
                self.unwritten_calls = header.unwritten_calls;
            }
            Record::Open(opening) => {
                self.observe(observation::at_entry(opening));
                self.reach(opening.start_ns);
            }
            Record::Report(report) => {
                self.sightings[shard::index_for(report)].add(report);
                let shard = &mut self.shards[shard::index_for(report)];
                if !shard.absorbs(report) {
                    shard.pass_on(report, &mut self.tree);
                }
                self.observe(observation::at_exit(report));
                // A card that was read whole before its pool was used must not keep that figure.
                for card in observation::beyond_pools(report) {
                    if let Some(levels) = self.levels.get_mut(&card) {
                        levels.add(&card);
                    }
                }
                let mapped = report.resident.map(|resident| resident.mapped);
                self.mapped_file_bytes = self.mapped_file_bytes.max(mapped);
                self.header.rank = report.rank.unwrap_or(self.header.rank);
                self.reach(observation::end_ns(report));
            }
            Record::Close(closing) => self.reach(closing.at_ns),
            Record::Sample(sample) => {
                for observation in observation::sampled(sample) {
                    if let Some((_, levels)) = self.levels.entry(&observation) {
                        levels.add_sampled(&observation);
                    }
                }
                sample.holdings.iter().for_each(|held| self.observe_owners(held, sample.at_ns));
                self.mapped_file_bytes = self.mapped_file_bytes.max(sample.rss_file_bytes);
                self.reach(sample.at_ns);
            }
            Record::Peak(point) => {
                let Holdings { resource, device, .. } = &point.holdings;
                if let Some((_, levels)) = self.levels.of(*resource, device.as_deref()) {
                    levels.add_high_point(point);
                }
            }
            Record::Refusal(refusal) => {
                self.observe_owners(&refusal.holdings, refusal.at_ns);
                self.reach(refusal.at_ns);
            }
            Record::DeviceTime(time) => self.device_times.add(time),
            Record::Dropped(dropped) => {
                self.dropped = self.dropped.or_more(*dropped);
                self.is_partial = true;
                self.open.forget_all();
            }
            Record::Checkpoint(_) => {}
            Record::End(end) => self.reach(end.at_ns),
        }
    }

    /// Takes a checkpoint's state in the place of what the records so far add up to.
    pub fn restore(&mut self, mut checkpoint: Self) {
        (checkpoint.open, checkpoint.dropped) = (std::mem::take(&mut self.open), self.dropped);
        checkpoint.unwritten_calls = self.unwritten_calls;
        *self = checkpoint;
    }

    /// The records that are kept as they came: the last peaks, failed allocations and sample.
    pub fn latest_records(&self) -> impl Iterator<Item = Record<'_>> {
        self.latest.records()
    }

    /// Whether records could have left it so, which all the code here relies on. One that is read
    /// from a checkpoint may hold anything.
    pub(super) fn is_sound(&self) -> bool {
        self.shards.iter().all(Shard::is_sound)
            && self.sightings.iter().all(Sightings::is_sound)
            && self.tree.is_sound()
            && self.device_times.is_sound()
            && self.latest.is_sound()
            && self.levels.is_sound()
    }

    /// Notes that a line could not be read. It may have been any record.
    pub fn note_damaged_line(&mut self) {
        self.open.note_damaged_line();
    }

    /// The tree and the verdicts.
    pub fn overview(&self) -> Overview {
        let mut seen = Sightings::default();
        self.sightings.iter().for_each(|sightings| seen.merge(sightings));
        if self.latest.end().is_none() {
            // The calls that were cut short have no report, but their openings have levels.
            self.levels.iter().for_each(|(space, levels)| seen.raise(&levels.highest(space)));
        }
        let tree = shard::settled(&self.tree, &self.shards);
        let mut overview = overview(&tree, seen, &self.device_times, &self.latest);
        let is_partial = self.is_partial() || self.open.damaged_lines() > 0;
        for peak in overview.peaks.iter_mut().filter(|peak| peak.owners.is_empty()) {
            peak.exact &= !is_partial || peak.resource == Resource::Rss;
        }
        overview
    }

    /// Everything that the records say, under the name of the `file` that they came from.
    pub fn run(&self, file: String) -> Run {
        let Header { rank, pid, ref host, start_unix_ms, memory_limit_bytes, .. } = self.header;
        let (has_end, mut open) = (self.latest.end().is_some(), self.open.calls());
        let ending =
            self.latest.end().map_or(Ending::CutShort, |it| it.ending.unwrap_or(Ending::Orderly));
        let damaged_lines = self.open.damaged_lines();
        // A call with no record of its end may have gone higher than any that has one.
        let whole = has_end && open.is_empty() && !self.is_partial() && damaged_lines == 0;
        let mut memory: Vec<_> = (self.levels.iter())
            .map(|(space, levels)| levels.memory(space.clone(), memory_limit_bytes, has_end, whole))
            .collect();
        let overview = self.overview();
        for memory in &mut memory {
            overview.names.show_owners(&mut memory.last_owners);
            // So that a run has one peak, wherever it is printed.
            let is_its = |peak: &&Peak| {
                (peak.resource, &peak.device) == (memory.space.resource, &memory.space.device)
            };
            if let Some(peak) = overview.peaks.iter().find(is_its) {
                (memory.peak_bytes, memory.peak_exact) = (peak.bytes, peak.exact);
            }
        }
        for call in &mut open {
            overview.names.show(&mut call.path);
        }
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
            unwritten_calls: self.dropped.unwritten_calls.max(self.unwritten_calls),
            partial: self.is_partial(),
            damaged_lines,
            memory,
            mapped_file_bytes: self.mapped_file_bytes,
            open,
            unfollowed_calls: self.open.unfollowed(),
            overview,
        }
    }

    fn is_partial(&self) -> bool {
        self.is_partial || self.unwritten_calls > self.dropped.unwritten_calls
    }

    fn observe<'a>(&mut self, observations: impl Iterator<Item = Observation<'a>>) {
        for observation in observations {
            if let Some((_, levels)) = self.levels.entry(&observation) {
                levels.add(&observation);
            }
        }
    }

    fn observe_owners(&mut self, holdings: &Holdings, at_ns: u64) {
        let observation = observation::of_holdings(holdings, at_ns);
        if let Some((_, levels)) = self.levels.entry(&observation) {
            levels.add(&observation);
            levels.add_owners(holdings, at_ns);
        }
    }

    fn reach(&mut self, at_ns: u64) {
        self.latest_ns = self.latest_ns.max(at_ns);
    }
}
