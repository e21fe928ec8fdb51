//! Turns a checkpoint of version 1 into today's facts.
//!
//! It is one JSON value, cut into lines. Most of its rows' keys are still the facts' own.

use std::collections::HashMap;

use memtrace_analysis::counts::{Fact, Facts, Level};
use memtrace_format::history::{LARGE_BYTES, Size};
use memtrace_format::record::{HighPoint, Record, Refusal, Sample};
use memtrace_format::series::Series;
use memtrace_format::space::{Resource, SpaceId};
use serde::Deserialize;
use serde_json::{Map, Value, from_value, json};

use super::owners::{self, Held, Key, Owners, outer};
use super::series::OldSeries;
use crate::input::checkpoint::{Checkpoint, Flaw};
use crate::timeline::Past;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 64 << 20;

/// One line of it.
#[derive(Deserialize)]
pub struct Part {
    version: u32,
    #[serde(rename = "part")]
    number: u32,
    /// In the last part alone: the 32-bit FNV-1a hash of the whole text.
    checksum: Option<u32>,
    text: String,
}

#[derive(Default)]
pub(super) enum Parts {
    #[default]
    Between,
    Gathering {
        text: String,
        next: u32,
    },
    /// In a checkpoint whose flaw has been told.
    Skipping,
}

impl Parts {
    /// Gives the text once it is complete, or the flaw that this line shows.
    pub(super) fn add(&mut self, part: &Part) -> Option<Result<String, Flaw>> {
        let text = match std::mem::replace(self, Self::Skipping) {
            _ if part.number == 0 => String::new(),
            Self::Gathering { text, next } if next == part.number => text,
            Self::Skipping => return None,
            _ => return Some(Err(Flaw::Incomplete)),
        } + &part.text;
        let hash = || {
            text.bytes()
                .fold(0x811c_9dc5, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193))
        };
        Some(match part.checksum {
            _ if part.version != VERSION => Err(Flaw::Version(part.version)),
            _ if text.len() > MAX_BYTES => Err(Flaw::TooLong),
            Some(checksum) if checksum != hash() => Err(Flaw::Altered),
            Some(_) => Ok(text),
            None => {
                *self = Self::Gathering { text, next: part.number.wrapping_add(1) };
                return None;
            }
        })
    }

    pub(super) fn interrupt(&mut self) -> Option<Flaw> {
        matches!(std::mem::take(self), Self::Gathering { .. }).then_some(Flaw::Incomplete)
    }
}

/// The records that a checkpoint kept as they came.
#[derive(Default, Deserialize)]
pub struct LastRecords {
    high_points: Vec<(SpaceId, Option<HighPoint>)>,
    refusals: Vec<(SpaceId, Option<Refusal>)>,
    sample: Option<Sample>,
}

impl LastRecords {
    pub fn each(&self) -> impl Iterator<Item = Record<'_>> {
        let peaks = self.high_points.iter().flat_map(|it| &it.1).map(Record::Peak);
        let refusals = self.refusals.iter().flat_map(|it| &it.1).map(Record::Refusal);
        peaks.chain(refusals).chain(self.sample.iter().map(Record::Sample))
    }
}

#[derive(Deserialize)]
struct Whole {
    analysis: State,
    past: Past,
}

#[derive(Deserialize)]
struct State {
    shards: Vec<Shard>,
    sightings: Vec<Vec<(SpaceId, Level)>>,
    tree: Tree,
    device_times: DeviceTimes,
    latest: LastRecords,
    levels: Vec<(SpaceId, Map<String, Value>)>,
    mapped_file_bytes: Option<u64>,
}

/// The reports that had yet to reach their rows.
#[derive(Deserialize)]
struct Shard {
    batches: Vec<Map<String, Value>>,
    by_path: HashMap<String, usize>,
}

#[derive(Deserialize)]
struct Tree {
    rows: Vec<Row>,
    overflow: Option<Row>,
}

#[derive(Deserialize)]
struct DeviceTimes {
    by_path: HashMap<String, Value>,
}

#[derive(Deserialize)]
struct Row {
    path: String,
    name_at: usize,
    file: String,
    line: u32,
    self_type: Option<String>,
    first_start_ns: u64,
    totals: Map<String, Value>,
    vram: Value,
    floors: Floors,
}

#[derive(Deserialize)]
struct Floors {
    each: Vec<Floor>,
    last_start_ns: u64,
}

#[derive(Deserialize)]
struct Floor {
    resource: Resource,
    device: Option<String>,
    level: OldSeries,
    detail: Detail,
    net: i64,
    latest_exit: Option<u64>,
    headroom: Option<u64>,
}

#[derive(Deserialize)]
enum Detail {
    None,
    Owners(Box<Held<Holding>>),
    /// By the names that the figures still have.
    Resident(HashMap<String, OldSeries>),
    Card {
        beside: String,
        ours: OldSeries,
    },
}

#[derive(Default, Deserialize)]
struct Holding {
    large: OldSeries,
    /// Each block counts as the least that a large one can be.
    blocks: OldSeries,
    small: OldSeries,
}

pub(super) fn convert(text: &str) -> Result<(Box<Checkpoint>, Owners, LastRecords), Flaw> {
    let Whole { analysis: state, past } = serde_json::from_str(text).map_err(|_| Flaw::Unsound)?;
    let mut facts = Facts::default();
    let is_sound = state.facts().is_ok_and(|all| all.into_iter().all(|fact| facts.add(fact)));
    let checkpoint = Box::new(Checkpoint { facts, past: Some(past) });
    is_sound.then(|| (checkpoint, state.owners(), state.latest)).ok_or(Flaw::Unsound)
}

impl State {
    fn facts(&self) -> serde_json::Result<Vec<Fact>> {
        let rows = self.tree.rows.iter().chain(&self.tree.overflow);
        let rows = rows.map(|row| row.as_fact(self.device_times.by_path.get(&row.path)));
        let batches = self.shards.iter().flat_map(|shard| {
            shard.by_path.iter().filter_map(|(path, &index)| {
                let mut rows = self.tree.rows.iter();
                let row = rows.find(|row| row.path == *path).or(self.tree.overflow.as_ref())?;
                Some(json!({ "path": row.path, "totals": shard.batches.get(index)?.get("totals") }))
            })
        });
        let rows = rows.chain(batches).map(|row| from_value(row).map(Fact::Scope));

        let seen = self
            .sightings
            .iter()
            .flatten()
            .map(|(space, level)| Ok(Fact::Space(space.clone(), level.clone())));
        let last = self.levels.iter().map(|(space, keys)| {
            let figure = |key| keys.get(key).and_then(Value::as_u64);
            let mut level = Level::default();
            (level.last, level.limit_bytes) =
                (figure("last_at_ns").zip(figure("last_bytes")), figure("limit_bytes"));
            level.mapped = self.mapped_file_bytes.filter(|_| *space == SpaceId::RSS);
            Ok(Fact::Space(space.clone(), level))
        });
        rows.chain(seen).chain(last).collect()
    }

    fn owners(&self) -> Owners {
        let mut owners = Owners::default();
        for row in &self.tree.rows {
            let calls = row.totals.get("calls").and_then(Value::as_u64).unwrap_or(0);
            let path = owners.paths.entry(row.path.clone()).or_default();
            (path.file, path.line, path.calls) = (row.file.clone(), row.line, calls);
            owners.paths.entry(outer(&row.path).to_owned()).or_default().inner_calls += calls;
        }
        // The busiest scope last, so that its readings of the scope around it are the ones that stay.
        let mut rows: Vec<_> = self.tree.rows.iter().collect();
        rows.sort_by_key(|row| owners.paths[&row.path].calls);
        rows.into_iter().for_each(|row| row.add_to(&mut owners));
        owners
    }
}

impl Row {
    fn as_fact(&self, device_times: Option<&Value>) -> Value {
        let Self { path, name_at, file, line, self_type, vram, floors, .. } = self;
        let on_the_host = floors.each.iter().filter(|floor| floor.device.is_none());
        let mut totals = Value::from(self.totals.clone());
        (totals["first_start_ns"], totals["last_start_ns"]) =
            (self.first_start_ns.into(), floors.last_start_ns.into());
        totals["last_host_bytes"] =
            on_the_host.filter_map(|it| it.latest_exit).max().unwrap_or(0).into();
        let each: Value = floors.each.iter().flat_map(Floor::as_floors).collect();
        json!({
            "path": path, "name_at": name_at, "file": file, "line": line, "self_type": self_type,
            "vram": vram, "device_times": device_times.unwrap_or(&json!([])), "totals": totals,
            "floors": { "each": each, "samples": totals["reports"], "last_start_ns": floors.last_start_ns },
        })
    }

    fn add_to(&self, owners: &mut Owners) {
        let around = outer(&self.path);
        let (around_calls, own_calls) =
            (owners.paths[around].calls, owners.paths[&self.path].calls);
        let ticks_a_call = owners.paths[around].inner_calls / own_calls.max(1);
        owners
            .paths
            .entry(self.path.clone())
            .and_modify(|it| (it.first_in, it.latest_in) = (1, around_calls.max(1)));
        for floor in &self.floors.each {
            let Detail::Owners(held) = &floor.detail else { continue };
            let inside = if around.is_empty() { &held.outside } else { &held.caller };
            for (path, is_read_inside, holding) in
                [(&*self.path, false, &held.own), (around, true, inside)]
            {
                let blocks = holding.blocks.converted();
                let counts = || blocks.points().iter().map(|it| it.low / LARGE_BYTES);
                let sizes = [
                    (Size::Large, &holding.large, counts().min().zip(counts().next_back())),
                    (Size::Small, &holding.small, None),
                ];
                for (size, series, blocks) in sizes {
                    let mut series = series.converted();
                    for point in series.points_mut().iter_mut().filter(|_| is_read_inside) {
                        (point.at.tick, point.at.calls) =
                            (point.at.tick.saturating_mul(ticks_a_call), 0);
                        point.first_tick = point.at.tick;
                    }
                    let space = SpaceId::new(floor.resource, floor.device.as_deref());
                    owners.levels.insert(
                        Key { space, path: path.to_owned(), size, is_read_inside },
                        owners::Level { series, blocks },
                    );
                }
            }
        }
    }
}

impl Floor {
    fn as_floors(&self) -> Vec<Value> {
        let of = |figure: &str, resource, series: &OldSeries| {
            let series = Some(series.converted()).filter(|it| *it != Series::new())?;
            Some(json!({
                "resource": resource, "device": self.device, "figure": figure, "series": series,
                "net": self.net, "exit": self.latest_exit.unwrap_or(0), "room": self.headroom,
            }))
        };
        let level = |figure| of(figure, self.resource, &self.level);
        let floors = match &self.detail {
            _ if self.resource == Resource::Heap => vec![of("heap", Resource::Rss, &self.level)],
            Detail::None => vec![level("in_use")],
            Detail::Owners(_) => vec![level("owned")],
            Detail::Resident(parts) => parts
                .iter()
                .map(|(name, it)| of(name, self.resource, it))
                .chain([level("in_use")])
                .collect(),
            Detail::Card { beside, ours } => {
                let figure = match &**beside {
                    "Pool" => "beside_pool",
                    "Process" => "beside_process",
                    _ => "in_use",
                };
                vec![level(figure), of("ours", self.resource, ours)]
            }
        };
        floors.into_iter().flatten().collect()
    }
}
