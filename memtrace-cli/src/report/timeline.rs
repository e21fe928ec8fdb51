//! Memory and scopes over time, thinned to what a page can draw.

use std::collections::{BTreeMap, HashMap, HashSet};

use memtrace::__private::analysis::{self, Observation, PerSpace, Run, Space};
use memtrace::__private::recording::Record;
use memtrace::__private::units::Printable;
use serde::Serialize;

use super::buckets::{Calls, Extremes, Moment, Point};
use super::thinned::Thinned;
use crate::spikes::Spikes;

/// Buckets for one line or one lane: a pixel or two each, on a wide screen.
const MAX_BUCKETS: usize = 1024;
/// The paths that are followed, and how many of them are drawn.
const MAX_PATHS: usize = 256;
const MAX_LANES: usize = 24;
/// For a whole page, shared among its runs. A bucket is up to four points of about 30 bytes.
const PAGE_LINE_BUCKETS: usize = 12_000;
const PAGE_LANE_BUCKETS: usize = 24_000;
/// A browser draws each bar as an element of its own, and slows down beyond this.
const CHART_LANE_BUCKETS: usize = 6_000;

/// A run's records so far, in bounded memory.
#[derive(Default)]
pub struct Timeline {
    lines: PerSpace<(Thinned<Extremes>, Spikes)>,
    path_numbers: HashMap<String, usize>,
    lanes: Vec<Thinned<Calls>>,
    /// Where the chart starts: later than 0 once the size cap has removed the beginning.
    start_ns: u64,
    /// Set from a `dropped` line until the next report. The openings between the two are older
    /// than the gap, and are not drawn: a line from them would show levels that are not on record.
    in_gap: bool,
}

/// What the page's script draws for one run.
#[derive(Serialize)]
pub struct Chart {
    start_ns: u64,
    end_ns: u64,
    /// By number, those that a point or a lane names.
    paths: BTreeMap<usize, String>,
    lines: Vec<Line>,
    lanes: Vec<Lane>,
    /// How many of the run's scopes have no lane.
    #[serde(skip)]
    pub hidden_scopes: usize,
}

#[derive(Serialize)]
struct Line {
    label: String,
    on_device: bool,
    limit_bytes: Option<u64>,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Lane {
    path: usize,
    bars: Vec<Calls>,
    /// When the oldest call that never ended began.
    open_since_ns: Option<u64>,
}

/// A path that could have a lane.
struct Candidate {
    path: usize,
    open_since_ns: Option<u64>,
    /// Its place in the tree.
    row: Option<usize>,
    total_ns: Option<u64>,
}

impl Timeline {
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Open(opening) => {
                let path = self.path_number(&opening.path);
                let is_drawn = !self.in_gap;
                for observation in analysis::at_entry(opening).filter(|_| is_drawn) {
                    self.draw(&observation, Moment::Entry, opening.start_ns, path);
                }
            }
            Record::Report(report) => {
                let (path, end_ns) = (self.path_number(&report.path), analysis::end_ns(report));
                if std::mem::take(&mut self.in_gap) || end_ns < self.start_ns {
                    self.start_ns = end_ns;
                }
                for observation in analysis::at_exit(report) {
                    self.draw(&observation, Moment::Exit, report.start_ns, path);
                }
                if let Some(path) = path.filter(|_| !report.recursive) {
                    let call = Calls {
                        start_ns: report.start_ns,
                        end_ns,
                        count: 1,
                        total_ns: report.elapsed_ns,
                    };
                    self.lanes[path].add(report.start_ns, call, MAX_BUCKETS);
                }
            }
            Record::Dropped(_) => self.in_gap = true,
            Record::Header(_)
            | Record::Close(_)
            | Record::DeviceTime(_)
            | Record::End(_)
            | Record::Sample(_)
            | Record::Peak(_)
            | Record::Refusal(_) => {}
        }
    }

    fn path_number(&mut self, path: &str) -> Option<usize> {
        if let Some(&number) = self.path_numbers.get(path) {
            return Some(number);
        }
        let number = self.lanes.len();
        (number < MAX_PATHS).then(|| {
            self.path_numbers.insert(path.to_owned(), number);
            self.lanes.push(Thinned::default());
            number
        })
    }

    /// Draws an observation at one edge of the call that began at `start_ns`.
    fn draw(
        &mut self,
        observation: &Observation<'_>,
        edge: Moment,
        start_ns: u64,
        path: Option<usize>,
    ) {
        let Some((_, (line, spikes))) = self.lines.entry(observation) else { return };
        if let Some((at_ns, peak)) = spikes.add(observation, start_ns.max(self.start_ns)) {
            let moment = if peak.exact { Moment::Peak } else { Moment::Bound };
            add_point(line, Point { at_ns, bytes: peak.bytes, moment, path });
        }
        if let Some(bytes) = observation.bytes {
            add_point(line, Point { at_ns: observation.at_ns, bytes, moment: edge, path });
        }
    }

    /// Thins further, to this run's share of a page that holds `runs`.
    pub fn into_chart(mut self, run: &Run, runs: usize) -> Chart {
        let scopes = self.lanes(run, CHART_LANE_BUCKETS.min(PAGE_LANE_BUCKETS / runs));
        let lines = self.lines.into_vec();
        let buckets_each = PAGE_LINE_BUCKETS / runs / lines.len().max(1);
        let line = |(space, (mut thinned, _)): (Space, (Thinned<Extremes>, _))| {
            thinned.thin_to(buckets_each);
            let mut points: Vec<_> = thinned.iter().flat_map(Extremes::points).collect();
            points.sort_by_key(|point| (point.at_ns, point.bytes));
            points.dedup();
            let memory = run.memory.iter().find(|memory| memory.space == space);
            let limit_bytes = memory.and_then(|memory| memory.limit_bytes);
            Line { label: space.label(), on_device: space.device.is_some(), limit_bytes, points }
        };

        let lines: Vec<_> = lines.into_iter().map(line).collect();
        let at_points = lines.iter().flat_map(|line| &line.points).filter_map(|point| point.path);
        let named: HashSet<_> = at_points.chain(scopes.iter().map(|lane| lane.path)).collect();
        let paths = (self.path_numbers.iter().filter(|(_, number)| named.contains(number)))
            .map(|(path, &number)| (number, label(path)))
            .collect();
        Chart {
            start_ns: self.start_ns,
            end_ns: run.duration_ns,
            paths,
            lines,
            hidden_scopes: run.overview.scopes.len().saturating_sub(scopes.len()),
            lanes: scopes,
        }
    }

    /// The scopes that were open at the end or took longest, in the tree's order.
    fn lanes(&mut self, run: &Run, max_buckets: usize) -> Vec<Lane> {
        let mut candidates: Vec<_> = (self.path_numbers.iter())
            .map(|(path, &number)| {
                let open = run.open.iter().find(|call| call.path == *path);
                let row = run.overview.scopes.iter().position(|stats| stats.path == *path);
                let total_ns = row.and_then(|row| run.overview.scopes[row].total_ns);
                Candidate {
                    path: number,
                    open_since_ns: open.map(|call| call.start_ns),
                    row,
                    total_ns,
                }
            })
            .filter(|it| it.open_since_ns.is_some() || it.row.is_some())
            .collect();
        candidates.sort_by_key(|it| {
            (it.open_since_ns.is_none(), std::cmp::Reverse(it.total_ns), it.path)
        });
        candidates.truncate(MAX_LANES);
        candidates.sort_by_key(|it| (it.row.is_none(), it.row, it.path));

        let buckets_each = max_buckets / candidates.len().max(1);
        let lane = |Candidate { path, open_since_ns, .. }| {
            self.lanes[path].thin_to(buckets_each);
            Lane { path, bars: self.lanes[path].iter().copied().collect(), open_since_ns }
        };
        candidates.into_iter().map(lane).collect()
    }
}

impl Chart {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.lanes.is_empty()
    }
}

/// A path's end, which says the most. A whole one can be kilobytes long.
fn label(path: &str) -> String {
    const MAX_BYTES: usize = 64;
    let start = path.ceil_char_boundary(path.len().saturating_sub(MAX_BYTES));
    format!("{}{}", if start > 0 { "…" } else { "" }, Printable(&path[start..]))
}

fn add_point(line: &mut Thinned<Extremes>, point: Point) {
    line.add(point.at_ns, Extremes::of(point), MAX_BUCKETS);
}
