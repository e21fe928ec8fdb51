//! Draws records as a track for each space and a lane for each path.

use std::ops::Range;

use memtrace_analysis::counts::{Facts, Row};

use super::buckets::{Calls, Moment};
use super::lanes::Lanes;
use super::past::{Basis, Lane, Line, Ownership, Past};
use super::track::Track;
use memtrace_analysis::observation::{self, Observation};
use memtrace_analysis::per_space::PerSpace;
use memtrace_format::holdings::Holdings;
use memtrace_format::record::{Opening, Record};
use memtrace_format::report::Report;
use memtrace_format::space::SpaceId;

/// A run's records so far.
#[derive(Debug)]
pub struct Timeline {
    detail: Detail,
    tracks: PerSpace<Track>,
    lanes: Lanes,
    /// Later than 0 once the size cap has removed the beginning.
    start_ns: u64,
    /// Set from a `dropped` line at the start until the next report. The openings between the two
    /// are older than the gap, and are not drawn: a line from them would show levels that are not
    /// on record.
    in_gap: bool,
    /// When the latest call on record ended.
    latest_ns: u64,
    /// The time that records are missing for, until a checkpoint has made up for them.
    missing: Option<Range<u64>>,
}

/// How many buckets a timeline keeps.
#[derive(Clone, Copy, Debug)]
pub struct Detail {
    /// For one line or one lane.
    pub each: usize,
    /// For the lanes to share.
    pub all_lanes: usize,
    /// For one space's owners.
    pub owners: usize,
}

impl Timeline {
    /// An empty one.
    pub fn new(detail: Detail) -> Self {
        let (tracks, lanes) = Default::default();
        Self { detail, tracks, lanes, start_ns: 0, in_gap: false, latest_ns: 0, missing: None }
    }

    /// Adds the next record.
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Open(opening) => self.add_opening(opening),
            Record::Report(report) => self.add_report(report),
            Record::Sample(sample) if !self.in_gap => {
                observation::levels_in(sample).for_each(|it| self.draw_sample(&it));
                for holdings in &sample.holdings {
                    self.add_owners(holdings, sample.at_ns, Basis::Sample);
                }
                let max_buckets = self.detail.owners;
                if let Some((host, track)) =
                    sample.host.as_ref().and_then(|it| Some((it, self.track(&SpaceId::RSS)?)))
                {
                    track.owners.add_parts(host, sample.at_ns, max_buckets);
                }
            }
            Record::Refusal(refusal) if !self.in_gap => {
                self.draw_sample(&observation::of_holdings(&refusal.holdings, refusal.at_ns));
                self.add_owners(&refusal.holdings, refusal.at_ns, Basis::Refusal);
            }
            Record::Peak(peak) => self.add_owners(&peak.holdings, peak.at_ns, Basis::Peak),
            Record::Dropped(_) => {
                self.in_gap = self.lanes.all().is_empty();
                self.missing =
                    Some(self.missing.as_ref().map_or(self.latest_ns, |it| it.start)..u64::MAX);
            }
            _ => {}
        }
    }

    /// Fills in what a checkpoint knows of missing records.
    pub fn restore(&mut self, facts: &Facts, past: Option<&Past>) {
        match past {
            Some(past) => self.replace_with(past),
            None => {
                for Lane { path, bars } in self.missing_calls(facts) {
                    let number = self.path_number(&path);
                    bars.iter().for_each(|calls| self.add_calls(number, calls, 0));
                }
            }
        }
        (self.start_ns, self.in_gap, self.missing) = (0, false, None);
    }

    /// For each path, one bar for the calls that `facts` count and the records lack.
    pub fn missing_calls(&self, facts: &Facts) -> Vec<Lane> {
        let Some(Range { start, end }) = self.missing else { return Vec::new() };
        let lane = |row: &Row| {
            let (stats, known) =
                (row.stats(0), self.lanes.all().iter().filter(|lane| lane.path == row.path));
            let known = known.flat_map(|lane| lane.bars.values());
            let (count, total_ns) = known
                .fold((stats.reports, stats.total_ns?), |(count, ns), it| {
                    (count.saturating_sub(it.count), ns.saturating_sub(it.total_ns))
                });
            let end_ns = row.last_end_ns().min(end);
            let bar = Calls {
                start_ns: row.first_start_ns().max(start).min(end_ns),
                end_ns,
                count,
                total_ns,
                heap: None,
                devices: None,
            };
            (count > 0 && total_ns > 0).then(|| Lane { path: row.path.clone(), bars: vec![bar] })
        };
        facts.rows.iter().filter_map(lane).collect()
    }

    fn replace_with(&mut self, past: &Past) {
        let newest = std::mem::take(&mut self.lanes);
        let numbers: Vec<_> = past.lanes.iter().map(|it| self.lanes.number(&it.path)).collect();
        let kept: Vec<_> = newest.all().iter().map(|it| self.lanes.number(&it.path)).collect();
        self.renumber(&kept);
        for (lane, number) in past.lanes.iter().zip(&numbers) {
            lane.bars.iter().for_each(|calls| self.add_calls(*number, calls, 0));
        }
        let detail = self.detail;
        for line in &past.lines {
            if let Some(track) = self.track(&line.space) {
                track.restore(line, &numbers, detail.each);
            }
        }
        for ownership in &past.owners {
            if let Some(track) = self.track(&ownership.space) {
                track.owners.restore(ownership, detail.owners);
            }
        }
    }

    /// Where the timeline starts.
    pub fn start_ns(&self) -> u64 {
        self.start_ns
    }

    /// The paths, in the order of their numbers.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.lanes.all().iter().map(|lane| &*lane.path)
    }

    /// The calls with the path of this number, as at most `max_buckets` bars.
    pub fn bars(&self, path: usize, max_buckets: usize) -> Vec<Calls> {
        self.lanes.all()[path].bars.thinned_to(max_buckets).values().copied().collect()
    }

    /// How many lines there are.
    pub fn spaces(&self) -> usize {
        self.tracks.iter().count()
    }

    /// Each line, as the points of at most `max_buckets` buckets.
    pub fn lines(&self, max_buckets: usize) -> Vec<Line> {
        self.tracks.iter().map(|(space, track)| track.line(space, max_buckets)).collect()
    }

    /// For each space whose owners are known, the moments of at most `max_buckets` buckets, with
    /// the peak and the last failed allocation.
    pub fn owners(&self, max_buckets: usize) -> Vec<Ownership> {
        let list = |(space, track): &(SpaceId, Track)| {
            track.owners.list(space, track.highest(), max_buckets)
        };
        self.tracks.iter().filter_map(list).collect()
    }

    fn add_opening(&mut self, opening: &Opening) {
        let (path, detail) = (self.path_number(&opening.path), self.detail);
        for observation in observation::at_entry(opening).filter(|_| !self.in_gap) {
            let Some((_, track)) = self.tracks.entry(&observation) else { continue };
            track.draw(&observation, Moment::Entry, opening.start_ns, path, detail.each);
        }
    }

    fn add_report(&mut self, report: &Report) {
        let (path, end_ns) = (self.path_number(&report.path), observation::end_ns(report));
        if std::mem::take(&mut self.in_gap) || end_ns < self.start_ns {
            self.start_ns = end_ns;
        }
        if let Some(missing) = self.missing.as_mut().filter(|it| it.end == u64::MAX) {
            missing.end = end_ns;
        }
        self.latest_ns = self.latest_ns.max(end_ns);
        let (detail, drawn_from_ns) = (self.detail, report.start_ns.max(self.start_ns));
        for observation in observation::at_exit(report) {
            let Some((_, track)) = self.tracks.entry(&observation) else { continue };
            track.draw(&observation, Moment::Exit, drawn_from_ns, path, detail.each);
        }
        if !report.recursive {
            let bytes = report.heap_peak_delta_bytes.max(report.vram_own_peak_bytes).unwrap_or(0);
            self.add_calls(path, &Calls::of(report), bytes);
        }
    }

    fn add_calls(&mut self, path: Option<usize>, calls: &Calls, added_bytes: u64) {
        if let Some(path) = path {
            let lanes = self.lanes.all_mut();
            let max_buckets = self.detail.each.min(self.detail.all_lanes / lanes.len());
            lanes[path].bars.add(calls.start_ns, calls, max_buckets);
            lanes[path].most_bytes = lanes[path].most_bytes.max(added_bytes);
        }
    }

    fn add_owners(&mut self, holdings: &Holdings, at_ns: u64, basis: Basis) {
        if let Some((_, track)) = self.tracks.of(holdings.resource, holdings.device.as_deref()) {
            track.owners.add_reading(holdings, at_ns, basis, self.detail.owners);
        }
    }

    fn draw_sample(&mut self, observation: &Observation<'_>) {
        if let Some((_, track)) = self.tracks.entry(observation) {
            track.draw(observation, Moment::Sample, observation.at_ns, None, self.detail.each);
        }
    }

    fn track(&mut self, space: &SpaceId) -> Option<&mut Track> {
        self.tracks.of(space.resource, space.device.as_deref()).map(|(_, track)| track)
    }

    fn renumber(&mut self, numbers: &[Option<usize>]) {
        let spaces: Vec<_> = self.tracks.iter().map(|(space, _)| space.clone()).collect();
        for space in &spaces {
            if let Some(track) = self.track(space) {
                track.renumber(numbers);
            }
        }
    }

    #[inline]
    fn path_number(&mut self, path: &str) -> Option<usize> {
        self.lanes.number(path).or_else(|| {
            let peaks = self.tracks.iter().filter_map(|(_, track)| track.highest()?.path);
            let numbers = self.lanes.make_room(&peaks.collect::<Vec<_>>());
            self.renumber(&numbers);
            self.lanes.number(path)
        })
    }
}
