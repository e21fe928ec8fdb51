//! A run's timeline, thinned to what a page can draw.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::run::Memory;
use crate::run::Run;
use crate::timeline::{self, Calls, Name, Ownership, Point, Snapshot, Timeline};
use askama::Template;
use memtrace::summary::{Peak, Resource};
use memtrace_analysis::text::scope_name;
use memtrace_format::units::{Bytes, Printable};
use serde::Serialize;

use super::answer::one_line;
use super::reading::Reading;
use crate::flame::{self, place};

/// What one line has, when the page has the room.
pub const MAX_BUCKETS: usize = 2048;
const MAX_LANES: usize = 12;
/// A browser draws each bar as an element of its own, and slows down beyond this.
const MAX_BARS: usize = 4096;

/// What the page's script draws for one run.
#[derive(Serialize, Template)]
#[template(path = "chart.html")]
pub struct Chart {
    start_ns: u64,
    end_ns: u64,
    ended: bool,
    /// By number, those that a point names.
    paths: BTreeMap<usize, String>,
    lines: Vec<Line>,
    /// The line that is shown first.
    subject: usize,
    lanes: Vec<Lane>,
    /// How many of the run's scopes have no lane.
    #[serde(skip)]
    hidden_scopes: usize,
}

#[derive(Serialize)]
struct Line {
    label: String,
    resource: Resource,
    limit_bytes: Option<u64>,
    points: Vec<Point>,
    reserved: Vec<Point>,
    stretch_ns: u64,
    /// The owners, by the numbers that the snapshots have for them.
    names: Vec<Name>,
    snapshots: Vec<Snapshot>,
    /// `in train_step/backward, step=3`.
    peak_place: Option<String>,
    /// That scope.
    peak_path: Option<String>,
    /// When the owners of its leak were read, or else of what it has kept.
    leak_ns: Option<u64>,
    is_leaking: bool,
    refusal: Option<Refused>,
    #[serde(skip)]
    tile: Tile,
}

/// A memory's peak, on the button that shows its chart.
struct Tile {
    size: String,
    /// `63.1% of 79.6 GiB`.
    share: String,
    /// `14.9 GiB reserved (93.1%)`.
    reserved: Option<String>,
    percent: f64,
}

#[derive(Serialize)]
struct Refused {
    /// `1.50 GiB was refused in train_step/forward, batch=24`.
    text: String,
    recovered: bool,
}

#[derive(Serialize)]
struct Lane {
    path: String,
    bars: Vec<Calls>,
    /// When the oldest call that never ended began.
    open_since_ns: Option<u64>,
    /// The same, for a call whose end may have been on a damaged line.
    lost_since_ns: Option<u64>,
}

impl Chart {
    /// With `buckets` for a line. The lines that are not shown first share as many.
    pub fn new(reading: &Reading, buckets: usize) -> Self {
        let Reading { run, timeline, .. } = reading;
        let subject = reading.subject().map(|memory| &memory.space);
        let shared = buckets / timeline.spaces().saturating_sub(1).clamp(1, 4);
        let [mut fine, mut coarse] = [buckets, shared]
            .map(|buckets| (timeline.lines(buckets), timeline.owners(buckets / 2)));
        let is_shown = |memory: &&Memory| {
            memory.space.resource != Resource::WholeCard || reading.peak(&memory.space).is_some()
        };
        let (mut lines, mut subject_index) = (Vec::new(), 0);
        for memory in run.memory.iter().filter(is_shown) {
            let is_subject = Some(&memory.space) == subject;
            let (levels, owners) = if is_subject { &mut fine } else { &mut coarse };
            let levels = levels.extract_if(.., |it| it.space == memory.space).next();
            let owners = owners.extract_if(.., |it| it.space == memory.space).next();
            subject_index = if is_subject { lines.len() } else { subject_index };
            lines.push(Line::new(reading, memory, levels, owners));
        }

        let points = lines.iter().flat_map(|line| &line.points);
        let named: HashSet<_> = points.filter_map(|point| point.path).collect();
        let paths = timeline.paths().enumerate().filter(|(number, _)| named.contains(number));
        let scopes = lanes(timeline, run, MAX_BARS.min(2 * buckets));
        Self {
            start_ns: timeline.start_ns(),
            end_ns: run.duration_ns,
            ended: run.ended,
            paths: paths.map(|(number, path)| (number, label(&run.names().shown(path)))).collect(),
            lines,
            subject: subject_index,
            hidden_scopes: run.overview.scopes.len().saturating_sub(scopes.len()),
            lanes: scopes,
        }
    }
}

impl Line {
    fn new(
        reading: &Reading,
        memory: &Memory,
        levels: Option<timeline::Line>,
        owners: Option<Ownership>,
    ) -> Self {
        let space = &memory.space;
        let (points, reserved, stretch_ns) =
            levels.map(|it| (it.points, it.reserved, it.stretch_ns)).unwrap_or_default();
        let (names, snapshots) = owners.map(|it| (it.names, it.snapshots)).unwrap_or_default();
        let shown = |text: String| one_line(&Printable(&text).to_string());
        let peak = reading.peak(space);
        let mut failures = reading.run.overview.out_of_memory.iter();
        let failure =
            failures.find(|it| (it.resource, &it.device) == (space.resource, &space.device));
        let name = |Name { path, source }| Name {
            path: label(&reading.run.names().shown(&path)),
            source: source.as_deref().map(label),
        };
        Self {
            label: one_line(&space.label()),
            resource: space.resource,
            limit_bytes: reading.limit_bytes(memory),
            points,
            reserved,
            stretch_ns,
            names: names.into_iter().map(name).collect(),
            snapshots,
            peak_place: peak.and_then(|it| Some(shown(place(it.path.as_ref()?, &it.fields)))),
            peak_path: peak.and_then(|it| it.path.as_deref()).map(label),
            leak_ns: flame::leak_time(&reading.moments, &reading.run, space),
            is_leaking: !reading.run.overview.leaks.is_empty(),
            refusal: failure.map(|it| Refused {
                text: shown(format!(
                    "{} was refused {}",
                    Bytes(it.requested_bytes),
                    place(&it.path, &it.fields)
                )),
                recovered: it.recovered,
            }),
            tile: Tile::of(memory, peak, reading.limit_bytes(memory)),
        }
    }
}

impl Tile {
    fn of(memory: &Memory, peak: Option<&Peak>, limit: Option<u64>) -> Self {
        let percent = limit.map_or(0.0, |limit| memory.peak_bytes as f64 * 100.0 / limit as f64);
        Self {
            size: memory.peak(),
            share: limit.map(|it| format!("{percent:.1}% of {}", Bytes(it))).unwrap_or_default(),
            reserved: peak.and_then(Peak::reserved),
            percent: percent.min(100.0),
        }
    }
}

/// The most important scopes, in the tree's order, sharing `max_bars`.
fn lanes(timeline: &Timeline, run: &Run, max_bars: usize) -> Vec<Lane> {
    let numbers: HashMap<_, _> =
        timeline.paths().enumerate().map(|(at, it)| (run.names().shown(it), at)).collect();
    let open: HashSet<_> = run.open.iter().map(|call| &*call.path).collect();
    let row = |path: &str| run.overview.scopes.iter().position(|stats| stats.path == path);
    let has_bars = |path: &str| numbers.contains_key(path) && row(path).is_some();
    let mut paths = run.ranked_paths();
    // Many open tasks must leave some lanes to the scopes that did the work.
    let mut open_lanes = 0;
    paths.retain(|path| {
        open_lanes += usize::from(open.contains(path));
        if open.contains(path) { open_lanes <= MAX_LANES * 2 / 3 } else { has_bars(path) }
    });
    paths.truncate(MAX_LANES);
    paths.sort_by_cached_key(|&path| (row(path).unwrap_or(usize::MAX), path));

    let since = |path: &str, certain: bool| {
        let mut calls = run.open.iter();
        calls.find(|call| call.certain == certain && call.path == path).map(|call| call.start_ns)
    };
    let lane = |&path: &&str| Lane {
        path: label(path),
        bars: numbers.get(path).map_or(vec![], |&it| timeline.bars(it, max_bars / paths.len())),
        open_since_ns: since(path, true),
        lost_since_ns: since(path, false),
    };
    paths.iter().map(lane).collect()
}

/// A path's end, which says the most. A whole one can be kilobytes long.
fn label(path: &str) -> String {
    const MAX_BYTES: usize = 96;
    let start = path.ceil_char_boundary(path.len().saturating_sub(MAX_BYTES));
    format!("{}{}", if start > 0 { "…" } else { "" }, scope_name(&path[start..]))
}
