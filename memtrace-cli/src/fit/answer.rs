//! The largest value that fits, with all that it rests on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use memtrace::summary::Resource;
use memtrace_format::space::SpaceId;
use memtrace_format::units::Bytes;
use memtrace_format::units::counted;
use serde::Serialize;

use super::curve::Curve;
use super::evidence::{self, Basis, Setting};
use super::formula::{Point, Sizes};
use super::gauge::Gauge;
use super::limit::Limit;
use super::model::{Model, TOLERANCE};
use super::phases::Phase;
use super::question::{Question, Value};
use super::room::Room;
use super::subject;
use super::sweep::{MAX_TALLIES, Sweep};

/// Further than this many times the largest recorded value, the answer comes with a note.
const FAR: f64 = 10.0;
/// A heap that outgrows the resident set by more than this share has pages that are never touched.
const MAX_HIDDEN_SHARE: f64 = 0.1;
const MAX_OWNERS: usize = 5;

/// Its fields are the keys of `fit --json`.
#[derive(Debug, Serialize)]
pub struct Answer<'a> {
    pub largest: Value,
    pub scope: &'a str,
    pub by: &'a str,
    pub at: BTreeMap<&'a str, &'a Value>,
    #[serde(flatten)]
    pub space: &'a SpaceId,
    /// The path whose peak sets the limit, and which the formula is of.
    pub phase: &'a str,
    /// The formula's peak at `largest`.
    pub peak_bytes: u64,
    /// How far above that the real one may be.
    pub margin_bytes: u64,
    #[serde(flatten)]
    pub room: Room,
    pub formula: String,
    /// How many different values, or pairs of them, the formula was fitted to.
    pub settings: usize,
    pub largest_recorded: Value,
    /// The most that the formula misses a recorded peak by.
    pub worst_error_bytes: u64,
    /// The same, as a share of the range of the recorded peaks.
    pub worst_error_pct: f64,
    /// The fastest first.
    pub owners: Vec<GrowingOwner<'a>>,
    pub notes: Vec<String>,
}

/// A path inside the scope, with the scopes inside it, at the largest value.
#[derive(Debug, Serialize)]
pub struct GrowingOwner<'a> {
    pub path: &'a str,
    pub peak_bytes: u64,
    /// What one more of the field adds.
    pub growth_bytes: u64,
    pub formula: String,
}

impl<'a> Answer<'a> {
    pub fn new(sweep: &'a Sweep, question: &'a Question) -> Result<Self> {
        let (first, rivals) = subject::find(sweep, question)?;
        let first = Self::for_gauge(sweep, question, first)?;
        // What grows less in the sweep may grow with the square, and run out sooner.
        let rivals = rivals.into_iter().filter_map(|it| Self::for_gauge(sweep, question, it).ok());
        Ok(rivals.fold(first, |least, it| if it.largest < least.largest { it } else { least }))
    }

    fn for_gauge(sweep: &'a Sweep, question: &'a Question, index: usize) -> Result<Self> {
        evidence::check_no_leak(sweep, index)?;
        // Where the second field follows no formula, the calls at its value may be enough.
        let second = evidence::second_field(sweep, question);
        let mut first_error = None;
        for basis in Basis::all_for(sweep, &sweep.gauges.0[index]) {
            let curve = |second| Curve::new(sweep, question, (index, basis), second);
            let curve =
                curve(second).or_else(|error| second.and_then(|_| curve(None).ok()).ok_or(error));
            match curve.and_then(|curve| Self::of(&curve, sweep, question, index)) {
                Ok(answer) => return Ok(answer),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.context("there is nothing to learn from")?)
    }

    fn of(
        curve: &Curve<'_>,
        sweep: &'a Sweep,
        question: &'a Question,
        index: usize,
    ) -> Result<Self> {
        let gauge = &sweep.gauges.0[index];
        let mut room = Room::new(gauge, question.limit)?;
        let mut sizes = curve.largest(question, gauge, room)?;
        if gauge.space.resource == Resource::Rss {
            room.reserve = hidden_growth(curve, sweep, question, sizes).unwrap_or(0);
            sizes = curve.largest(question, gauge, room)?;
        }
        let owners = owners(curve, sweep, question, gauge.space.resource, sizes);
        check_against_the_record(curve, sweep, question, (gauge, room), sizes)?;
        if let Some(owner) = owners.iter().find(|owner| owner.peak_bytes > room.limit) {
            bail!(
                "at {}={}, `{}` alone would need {}, which the peaks of {} do not show yet: record larger values",
                question.by,
                sizes.by,
                owner.path,
                Bytes(owner.peak_bytes),
                gauge.name()
            );
        }

        let Phase { path, model } = curve.highest(sizes);
        Ok(Self {
            largest: Value::of_size(sizes.by),
            scope: &question.scope,
            by: &question.by,
            at: question.at.iter().map(|held| (held.field.as_str(), &held.value)).collect(),
            space: &gauge.space,
            phase: path.map_or(&question.scope, |path| &sweep.owners.paths[path]),
            peak_bytes: model.formula().bytes(sizes).round() as u64,
            margin_bytes: model.margin(sizes).round() as u64,
            room,
            formula: curve.in_words(model, question),
            settings: curve.evidence.settings.len(),
            largest_recorded: Value::of_size(curve.largest_recorded(|sizes| sizes.by)),
            worst_error_bytes: model.worst_error().round() as u64,
            worst_error_pct: (model.worst_error() / curve.range * 10_000.0).round() / 100.0,
            owners,
            notes: notes(curve, sweep, question, sizes),
        })
    }
}

/// Refuses an answer if a call that was no larger took more than there is room for, or was refused.
fn check_against_the_record(
    curve: &Curve<'_>,
    sweep: &Sweep,
    question: &Question,
    (gauge, room): (&Gauge, Room),
    answer: Sizes,
) -> Result<()> {
    let is_no_larger = |sizes: &Sizes| sizes.by <= answer.by && sizes.at <= answer.at;
    let (by, largest) = (&question.by, answer.by);
    let is_too_high = |it: &&Setting| is_no_larger(&it.sizes) && it.peaks.high > room.limit;
    if let Some(Setting { sizes, peaks, .. }) = curve.evidence.settings.iter().find(is_too_high) {
        bail!(
            "the formula gives {by}={largest}, but a call at {by}={} took {}: give a field to whatever \
             else made it large",
            sizes.by,
            Bytes(peaks.high)
        );
    }
    let second = curve.evidence.second.and(evidence::second_field(sweep, question));
    for (setting, refused) in &sweep.refusals {
        let is_of_the_gauge = refused.space.device == gauge.space.device;
        // A limit that is given may be that of another machine.
        let applies = refused.needed > room.limit
            || !matches!(question.limit, Some(Limit::Bytes(_)))
            || refused.limit.is_some_and(|limit| limit == room.limit);
        let sizes = evidence::sizes_of(setting, question, second).filter(is_no_larger);
        if let Some(sizes) = sizes.filter(|_| is_of_the_gauge && applies) {
            bail!(
                "the formula gives {by}={largest}, but {by}={} was refused when it needed {}: give the \
                 limit that applied with --limit, or record values nearer to that",
                sizes.by,
                Bytes(refused.needed)
            );
        }
    }
    Ok(())
}

/// How much more the heap rises on the way to `sizes` than the resident set does. In a sweep, some
/// blocks fit into pages that are resident already, and at full size they will not.
fn hidden_growth(rss: &Curve<'_>, sweep: &Sweep, question: &Question, sizes: Sizes) -> Option<u64> {
    let index = sweep.gauges.0.iter().position(|gauge| gauge.space.resource == Resource::Heap)?;
    let second = rss.evidence.second.and(evidence::second_field(sweep, question));
    let heap = Curve::new(sweep, question, (index, Basis::Exact), second).ok()?;
    let rise = rss.rise_to(sizes);
    Some((heap.rise_to(sizes) - rise).min(rise * MAX_HIDDEN_SHARE) as u64)
}

/// The resident set has no owners, so the heap's stand for them.
fn owners<'s>(
    curve: &Curve<'_>,
    sweep: &'s Sweep,
    question: &Question,
    resource: Resource,
    sizes: Sizes,
) -> Vec<GrowingOwner<'s>> {
    let settings = &curve.evidence.settings;
    let known: BTreeSet<_> = settings.iter().flat_map(|it| it.tally.owners.keys()).collect();
    let mut owners: Vec<_> = (known.into_iter())
        .filter(|owner| owner.is_on_device == matches!(resource, Resource::Vram | Resource::Space))
        .filter_map(|owner| {
            let points = settings.iter().map(|setting| Point {
                sizes: setting.sizes,
                bytes: setting.tally.owners.get(owner).map_or(0.0, |&bytes| bytes as f64),
            });
            let model = Model::of(&points.collect::<Vec<_>>())?;
            let path = &sweep.owners.paths[owner.path];
            (model.fits() && model.formula().grows() && *path != question.scope).then(|| {
                GrowingOwner {
                    path,
                    peak_bytes: model.formula().bytes(sizes).round() as u64,
                    growth_bytes: model.formula().slope(sizes).round() as u64,
                    formula: curve.in_words(&model, question),
                }
            })
        })
        .collect();
    owners.sort_by_key(|owner| (Reverse(owner.growth_bytes), owner.path));
    owners.truncate(MAX_OWNERS);
    owners
}

fn notes(curve: &Curve<'_>, sweep: &Sweep, question: &Question, sizes: Sizes) -> Vec<String> {
    let mut notes = Vec::new();
    let mut note_if_far = |name: &str, field: fn(Sizes) -> f64| {
        let times = field(sizes) / curve.largest_recorded(field);
        if times > FAR {
            let value = field(sizes);
            notes.push(format!("{name}={value} is {times:.0} times the largest recorded: try it"));
        }
    };
    note_if_far(&question.by, |sizes| sizes.by);
    if let Some(held) = curve.evidence.second {
        note_if_far(&held.field, |sizes| sizes.at);
    }
    let above = |point: &Point| point.bytes - curve.bytes(point.sizes);
    let warm_up = curve.evidence.warm_up.iter().map(above).fold(0.0, f64::max);
    if warm_up > TOLERANCE * curve.range {
        let bytes = Bytes(warm_up as u64);
        notes.push(format!("warm-up is left out: a first call took {bytes} more than the formula"));
    }
    notes.extend(match curve.evidence.basis {
        Basis::Exact => None,
        Basis::Sampled => {
            Some("the peaks are sampled, and may miss a brief one: try it".to_owned())
        }
        Basis::Own => {
            Some("calls overlap: this is for one call, beside the most that was in use".to_owned())
        }
        Basis::Overlapped => Some("calls overlap: this is for one call at a time".to_owned()),
    });
    if sweep.cut_short > 0 {
        let calls = counted(sweep.cut_short, "call");
        notes.push(format!("left out: {calls} that ended early or was refused memory"));
    }
    if sweep.overflow > 0 {
        let calls = counted(sweep.overflow, "call");
        notes.push(format!("left out: {calls} after the first {MAX_TALLIES} different settings"));
    }
    notes.extend(sweep.caveats.iter().cloned());
    notes
}
