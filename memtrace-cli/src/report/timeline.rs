//! Memory and scopes over time, thinned to what a page can draw.

use std::collections::{BTreeMap, HashMap, HashSet};

use memtrace::__private::units::Printable;
use serde::Serialize;

use super::thinned::{Merge, Thinned};
use crate::input::Record;
use crate::reading::{self, Gauge, PerGauge, Reading};
use crate::run::Run;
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
    lines: PerGauge<(Thinned<Extremes>, Spikes)>,
    path_numbers: HashMap<String, usize>,
    lanes: Vec<Thinned<Calls>>,
    /// Where the chart starts: later than 0 once the size cap has removed the beginning.
    start_ns: u64,
    /// Among the old openings that follow a `dropped` line. A line from them to the newest records
    /// would draw levels that nobody knows.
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

/// The time, the bytes, what was read, and the number of the scope's path.
#[derive(Clone, Copy, PartialEq, Serialize)]
struct Point(u64, u64, Moment, Option<usize>);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Moment {
    Entry,
    Exit,
    Peak,
    /// A lower bound on the peak.
    Bound,
}

/// The four points that draw a bucket as all of its points would.
struct Extremes {
    first: Point,
    low: Point,
    high: Point,
    last: Point,
}

impl Merge for Extremes {
    fn merge(&mut self, other: Self) {
        use std::cmp::{max_by_key, min_by_key};
        self.first = min_by_key(self.first, other.first, |point| point.0);
        self.last = max_by_key(self.last, other.last, |point| point.0);
        self.low = min_by_key(self.low, other.low, |point| point.1);
        self.high = max_by_key(other.high, self.high, |point| point.1);
    }
}

/// Calls with one path: the first start, the last end, how many, and their time together.
#[derive(Clone, Copy, Serialize)]
struct Calls(u64, u64, u64, u64);

impl Merge for Calls {
    fn merge(&mut self, other: Self) {
        let (start, end) = (self.0.min(other.0), self.1.max(other.1));
        *self = Self(start, end, self.2 + other.2, self.3.saturating_add(other.3));
    }
}

impl Timeline {
    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Open(opening) => {
                let path = self.path_number(&opening.path);
                let is_drawn = !self.in_gap;
                for reading in reading::at_entry(opening).filter(|_| is_drawn) {
                    self.draw(&reading, Moment::Entry, opening.start_ns, path);
                }
            }
            Record::Scope(report) => {
                let (path, end_ns) = (self.path_number(&report.path), reading::end_ns(report));
                if std::mem::take(&mut self.in_gap) || end_ns < self.start_ns {
                    self.start_ns = end_ns;
                }
                for reading in reading::at_exit(report) {
                    self.draw(&reading, Moment::Exit, report.start_ns, path);
                }
                if let Some(path) = path.filter(|_| !report.recursive) {
                    let call = Calls(report.start_ns, end_ns, 1, report.elapsed_ns);
                    self.lanes[path].add(report.start_ns, call, MAX_BUCKETS);
                }
            }
            Record::Dropped(_) => self.in_gap = true,
            Record::Close(_) | Record::End(_) | Record::Damaged => {}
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

    /// Draws a reading at one edge of the call that began at `start_ns`.
    fn draw(&mut self, reading: &Reading<'_>, edge: Moment, start_ns: u64, path: Option<usize>) {
        let Some((_, (line, spikes))) = self.lines.entry(reading) else { return };
        if let Some((at_ns, peak)) = spikes.add(reading, start_ns.max(self.start_ns)) {
            let moment = if peak.exact { Moment::Peak } else { Moment::Bound };
            add_point(line, Point(at_ns, peak.bytes, moment, path));
        }
        if let Some(bytes) = reading.bytes {
            add_point(line, Point(reading.at_ns, bytes, edge, path));
        }
    }

    /// Thins further, to this run's share of a page that holds `runs`.
    pub fn into_chart(mut self, run: &Run, runs: usize) -> Chart {
        let scopes = self.lanes(run, CHART_LANE_BUCKETS.min(PAGE_LANE_BUCKETS / runs));
        let lines = self.lines.into_vec();
        let buckets_each = PAGE_LINE_BUCKETS / runs / lines.len().max(1);
        let line = |(gauge, (mut thinned, _)): (Gauge, (Thinned<Extremes>, _))| {
            thinned.thin_to(buckets_each);
            let mut points: Vec<_> =
                thinned.iter().flat_map(|it| [it.first, it.low, it.high, it.last]).collect();
            points.sort_by_key(|point| (point.0, point.1));
            points.dedup();
            let memory = run.memory.iter().find(|memory| memory.gauge == gauge);
            let limit_bytes = memory.and_then(|memory| memory.limit_bytes);
            Line { label: gauge.label(), on_device: gauge.device.is_some(), limit_bytes, points }
        };

        let lines: Vec<_> = lines.into_iter().map(line).collect();
        let at_points = lines.iter().flat_map(|line| &line.points).filter_map(|point| point.3);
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
                (number, open.map(|call| call.start_ns), row, total_ns)
            })
            .filter(|(_, open, row, _)| open.is_some() || row.is_some())
            .collect();
        candidates.sort_by_key(|&(number, open, _, total_ns)| {
            (open.is_none(), std::cmp::Reverse(total_ns), number)
        });
        candidates.truncate(MAX_LANES);
        candidates.sort_by_key(|&(number, _, row, _)| (row.is_none(), row, number));

        let buckets_each = max_buckets / candidates.len().max(1);
        let lane = |(path, open_since_ns, ..): (usize, _, _, _)| {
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
    line.add(point.0, Extremes { first: point, low: point, high: point, last: point }, MAX_BUCKETS);
}
