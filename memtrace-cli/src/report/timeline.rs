//! A run's timeline, thinned to what a page can draw.

use std::collections::{BTreeMap, HashSet};

use memtrace::__private::analysis::Run;
use memtrace::__private::timeline::{self, Calls, Detail, Point, Timeline};
use memtrace::__private::units::Printable;
use serde::Serialize;

/// A pixel or two for each bucket, on a wide screen.
pub const DETAIL: Detail = Detail { each: 1024, all_lanes: usize::MAX };
const MAX_LANES: usize = 24;
/// For a whole page, shared among its runs. A bucket is up to four points of about 30 bytes.
const PAGE_LINE_BUCKETS: usize = 12_000;
const PAGE_LANE_BUCKETS: usize = 24_000;
/// A browser draws each bar as an element of its own, and slows down beyond this.
const CHART_LANE_BUCKETS: usize = 6_000;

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

impl Chart {
    /// Thins the timeline to this run's share of a page that holds `runs`.
    pub fn new(timeline: &Timeline, run: &Run, runs: usize) -> Self {
        let scopes = lanes(timeline, run, CHART_LANE_BUCKETS.min(PAGE_LANE_BUCKETS / runs));
        let line = |timeline::Line { space, points }| {
            let memory = run.memory.iter().find(|memory| memory.space == space);
            let limit_bytes = memory.and_then(|memory| memory.limit_bytes);
            Line { label: space.label(), on_device: space.device.is_some(), limit_bytes, points }
        };
        let buckets_each = PAGE_LINE_BUCKETS / runs / timeline.spaces().max(1);
        let lines: Vec<_> = timeline.lines(buckets_each).into_iter().map(line).collect();

        let at_points = lines.iter().flat_map(|line| &line.points).filter_map(|point| point.path);
        let named: HashSet<_> = at_points.chain(scopes.iter().map(|lane| lane.path)).collect();
        let paths = (timeline.paths().enumerate().filter(|(number, _)| named.contains(number)))
            .map(|(number, path)| (number, label(path)))
            .collect();
        Self {
            start_ns: timeline.start_ns(),
            end_ns: run.duration_ns,
            paths,
            lines,
            hidden_scopes: run.overview.scopes.len().saturating_sub(scopes.len()),
            lanes: scopes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.lanes.is_empty()
    }
}

/// The scopes that were open at the end or took longest, in the tree's order.
fn lanes(timeline: &Timeline, run: &Run, max_buckets: usize) -> Vec<Lane> {
    let mut candidates: Vec<_> = (timeline.paths().enumerate())
        .map(|(number, path)| {
            let open = run.open.iter().find(|call| call.path == *path);
            let row = run.overview.scopes.iter().position(|stats| stats.path == *path);
            let total_ns = row.and_then(|row| run.overview.scopes[row].total_ns);
            Candidate { path: number, open_since_ns: open.map(|call| call.start_ns), row, total_ns }
        })
        .filter(|it| it.open_since_ns.is_some() || it.row.is_some())
        .collect();
    candidates
        .sort_by_key(|it| (it.open_since_ns.is_none(), std::cmp::Reverse(it.total_ns), it.path));
    candidates.truncate(MAX_LANES);
    candidates.sort_by_key(|it| (it.row.is_none(), it.row, it.path));

    let buckets_each = max_buckets / candidates.len().max(1);
    let lane = |Candidate { path, open_since_ns, .. }| Lane {
        path,
        bars: timeline.bars(path, buckets_each),
        open_since_ns,
    };
    candidates.into_iter().map(lane).collect()
}

/// A path's end, which says the most. A whole one can be kilobytes long.
fn label(path: &str) -> String {
    const MAX_BYTES: usize = 64;
    let start = path.ceil_char_boundary(path.len().saturating_sub(MAX_BYTES));
    format!("{}{}", if start > 0 { "…" } else { "" }, Printable(&path[start..]))
}
