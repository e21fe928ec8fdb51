//! Works out owners' histories from the reports of formats 1 and 2.
//!
//! Those have levels and no ages. So a level's lasting rise is taken for blocks that have survived,
//! and a level that has ever fallen is left to be judged by its trend.

use std::collections::{BTreeMap, HashMap};

use memtrace_format::history::{Calls, Freed, History, LOOP_CALLS, Size};
use memtrace_format::record::End;
use memtrace_format::report::Report;
use memtrace_format::series::{Cohort, Moment, Series};
use memtrace_format::space::{Resource, SpaceId};
use serde::Deserialize;

/// As many as the analysis has rows, with room for the scopes around them.
const MAX_PATHS: usize = 2048;
const MAX_PATH_BYTES: usize = 4096;
const MAX_LEVELS: usize = 8192;

/// What a report of format 2 has beside today's keys.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HeldKeys {
    heap_held: Option<Held>,
    vram_held: Vec<DeviceHeld>,
}

#[derive(Deserialize)]
struct DeviceHeld {
    ordinal: usize,
    held: Held,
}

/// What three owners had at a call's entry: large bytes, large blocks, and small bytes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Held<T = [u64; 3]> {
    pub(super) own: T,
    pub(super) caller: T,
    pub(super) outside: T,
}

#[derive(Default)]
pub(super) struct Owners {
    /// The empty path stands for all that is outside scopes.
    pub(super) paths: BTreeMap<String, Path>,
    pub(super) levels: HashMap<Key, Level>,
    /// Of format 1: the heap at the first call, and what the scopes are known to have added.
    first_heap: Option<u64>,
    owned: u64,
}

#[derive(Default)]
pub(super) struct Path {
    pub(super) file: String,
    pub(super) line: u32,
    /// Its calls that have ended, and those directly inside it.
    pub(super) calls: u64,
    pub(super) inner_calls: u64,
    /// The calls of the path around it, at its first call and at its latest.
    pub(super) first_in: u64,
    pub(super) latest_in: u64,
    /// Of format 1: what its calls have added to the heap, and the heap at the first of them.
    net: i64,
    first_heap: Option<u64>,
    /// Of format 1: its live bytes with those of the scopes inside it, theirs alone, and its own.
    live: u64,
    live_inside: u64,
    own: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) space: SpaceId,
    pub(super) path: String,
    pub(super) size: Size,
    /// Whether it is read at the calls inside the path, and not at the path's own.
    pub(super) is_read_inside: bool,
}

#[derive(Default)]
pub(super) struct Level {
    pub(super) series: Series,
    /// The fewest blocks that it has had and the latest number, where they are counted.
    pub(super) blocks: Option<(u64, u64)>,
}

pub(super) fn outer(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(outer, _)| outer)
}

impl Owners {
    /// Counts a call, and gives its path unless there is no room for that.
    fn count(&mut self, report: &Report) -> Option<&mut Path> {
        let has_room = self.paths.len() < MAX_PATHS && report.path.len() <= MAX_PATH_BYTES;
        (has_room || self.paths.contains_key(&*report.path)).then_some(())?;
        let (calls, around) =
            (report.calls.unwrap_or(1).min(u32::MAX.into()), self.path(outer(&report.path)));
        around.inner_calls += calls;
        let (during, path) = (around.calls + 1, self.path(&report.path));
        if path.calls == 0 {
            (path.file, path.line, path.first_in) = (report.file.to_string(), report.line, during);
        }
        (path.calls, path.latest_in) = (path.calls + calls, during);
        Some(path)
    }

    fn path(&mut self, path: &str) -> &mut Path {
        self.paths.entry(path.to_owned()).or_default()
    }

    fn is_a_loop(&self, path: &str) -> bool {
        self.paths.get(path).is_some_and(|it| it.calls >= LOOP_CALLS)
    }

    pub(super) fn add_format_2(&mut self, report: &Report, keys: &HeldKeys) {
        if self.count(report).is_none() {
            return;
        }
        let device =
            |it: &DeviceHeld| SpaceId::new(Resource::Vram, Some(&format!("cuda:{}", it.ordinal)));
        let devices = keys.vram_held.iter().map(|it| (device(it), &it.held));
        let around = outer(&report.path);
        for (space, held) in devices.chain(keys.heap_held.iter().map(|it| (SpaceId::HEAP, it))) {
            let inside = if around.is_empty() { held.outside } else { held.caller };
            let inside = (!self.is_a_loop(around)).then_some((around, true, inside));
            for (path, is_read_inside, [large, blocks, small]) in
                inside.into_iter().chain([(&*report.path, false, held.own)])
            {
                let key = |size| Key {
                    space: space.clone(),
                    path: path.to_owned(),
                    size,
                    is_read_inside,
                };
                self.sample(key(Size::Large), report.start_ns, large, Some(blocks));
                self.sample(key(Size::Small), report.start_ns, small, None);
            }
        }
    }

    /// Format 1 knows the owners of large blocks. Small ones are taken for an outermost loop's where
    /// both its calls' net and the process's heap have risen by as much.
    pub(super) fn add_format_1(&mut self, report: &Report) {
        let Some((entry, exit)) = report.process_heap_entry_bytes.zip(report.process_heap_bytes)
        else {
            return;
        };
        let (around, key) = (outer(&report.path), |path: &str, is_read_inside| Key {
            space: SpaceId::HEAP,
            path: path.to_owned(),
            size: Size::Large,
            is_read_inside,
        });
        let is_outermost = self.paths.get(around).is_none_or(|it| it.calls == 0);
        let Some(path) = self.count(report) else { return };
        path.net = path.net.saturating_add(report.heap_delta_bytes.unwrap_or(0));
        let risen =
            exit.saturating_sub(*path.first_heap.get_or_insert(entry)).min(path.net.max(0) as u64);
        let live = report.heap_live_bytes.unwrap_or(0);
        let own = live.max(if is_outermost { risen } else { 0 }).saturating_sub(path.live_inside);
        let (live_before, own_before) =
            (std::mem::replace(&mut path.live, live), std::mem::replace(&mut path.own, own));

        let inside = &mut self.path(around).live_inside;
        *inside = inside.saturating_add(live).saturating_sub(live_before);
        self.owned = self.owned.saturating_add(own).saturating_sub(own_before);
        self.sample(key(&report.path, false), report.start_ns, own_before, None);
        if is_outermost {
            let rest = exit
                .saturating_sub(*self.first_heap.get_or_insert(entry))
                .saturating_sub(self.owned);
            self.sample(key(around, true), report.start_ns, rest, None);
        }
    }

    fn sample(&mut self, key: Key, at_ns: u64, bytes: u64, blocks: Option<u64>) {
        let at = Moment { at_ns, ..self.now(&key) };
        if self.levels.contains_key(&key) || (bytes > 0 && self.levels.len() < MAX_LEVELS) {
            let level = self.levels.entry(key).or_default();
            if level.series.points().is_empty() && at.tick > 1 {
                level.series.push(
                    Moment { tick: at.tick - 1, calls: at.calls.saturating_sub(1), at_ns },
                    0,
                );
            }
            level.blocks = blocks.map(|now| (level.blocks.map_or(now, |it| it.0.min(now)), now));
            // Calls that overlap end out of order.
            if level
                .series
                .points()
                .last()
                .is_none_or(|last| last.at.at_ns <= at_ns && last.at.tick < at.tick)
            {
                level.series.push(at, bytes.min(1 << 55));
            }
        }
    }

    pub(super) fn now(&self, key: &Key) -> Moment {
        let (calls, inner_calls) =
            self.paths.get(&key.path).map_or((0, 0), |it| (it.calls, it.inner_calls));
        Moment { tick: if key.is_read_inside { inner_calls } else { calls }, calls, at_ns: 0 }
    }

    pub(super) fn histories(&self, end: Option<&End>) -> Vec<History> {
        let is_the_better = |key: &&Key| {
            let other = Key { is_read_inside: !key.is_read_inside, ..(*key).clone() };
            key.is_read_inside != self.is_a_loop(&key.path) || !self.levels.contains_key(&other)
        };
        self.levels.keys().filter(is_the_better).filter_map(|key| self.history(key, end)).collect()
    }

    fn history(&self, key: &Key, end: Option<&End>) -> Option<History> {
        let (Level { series, blocks }, path) = (&self.levels[key], self.paths.get(&key.path)?);
        let (mut series, last) = (series.clone(), *series.points().last()?);
        let is_counted =
            key.space == SpaceId::HEAP && key.size == Size::Large && !key.path.is_empty();
        let at_end = end
            .filter(|_| is_counted && blocks.is_some())
            .map(|it| it.heap_live_bytes.get(&key.path).copied().unwrap_or(0));
        let is_freed = at_end.is_some_and(|bytes| bytes < last.low / 2);
        let is_replaced = blocks.is_some_and(|(fewest, now)| now - fewest < 4);
        let longest_life = if series.points().iter().any(|it| it.falls > 0) { u64::MAX } else { 0 };
        let mut floor = last.low;
        for point in series.points_mut().iter_mut().rev() {
            let bytes = if is_replaced { 0 } else { floor.saturating_sub(point.low) as i64 };
            point.survivors =
                Cohort { bytes, blocks: bytes.min(point.samples.max(2) as i64), longest_life };
            point.since.bytes = if is_freed { -bytes } else { 0 };
            floor = floor.min(point.low);
        }
        Some(History {
            thread: None,
            space: key.space.clone(),
            path: key.path.clone(),
            file: path.file.clone(),
            line: path.line,
            size: key.size,
            lineage: self.lineage(&key.path),
            now: Moment { at_ns: last.at.at_ns, ..self.now(key) },
            bytes: last.low,
            freed: Freed { bytes: if is_freed { last.low } else { 0 }, until_ns: last.at.at_ns },
            freed_at_work: Freed::default(),
            series,
        })
    }

    fn lineage(&self, path: &str) -> Vec<Calls> {
        let calls = |path| self.paths.get(path).map_or(0, |it| it.calls);
        let of = |path_bytes| {
            let path = &path[..path_bytes];
            let (first, latest) =
                self.paths.get(path).map_or((0, 0), |it| (it.first_in, it.latest_in));
            let since = if calls(path) > 0 { calls(outer(path)).saturating_sub(latest) } else { 0 };
            Calls {
                path_bytes,
                count: calls(path).max(1),
                during: latest.saturating_sub(first) + 1,
                since,
            }
        };
        path.match_indices('/')
            .map(|(at, _)| at)
            .chain([path.len()])
            .filter(|&end| end > 0)
            .map(of)
            .collect()
    }
}
