//! Gathers one scope's calls from recordings, in bounded memory.
//!
//! A call's report comes before those of the calls around it, which may have the fields that are
//! asked about. So its tally waits for its parent's report, then for that one's parent's, and so on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use memtrace::Report;
use memtrace::summary::{Cause, Leak};
use memtrace_analysis::names::Names;
use memtrace_analysis::observation::end_ns;
use memtrace_format::record::{Record, Refusal};
use memtrace_format::space::SpaceId;

use super::gauge::{Gauges, Reading};
use super::others::Others;
use super::owners::Owners;
use super::question::{Question, Value};
use super::tally::{Span, Tally};
use crate::{input, run};

pub const MAX_TALLIES: usize = 8192;
/// Of the paths inside the scope, in all tallies together.
const MAX_FIGURES: usize = 1 << 22;
const MAX_PATHS: usize = 4096;
const MAX_OPEN_PARENTS: usize = 4096;
/// How many of a recording's first calls may be warm-up.
const WARM_UP_CALLS: u64 = 3;

/// What calls must share to be in one tally.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The call around them that has yet to end.
    awaiting: Option<u64>,
    /// The values of [`Question::fields`].
    pub setting: Vec<Option<Value>>,
    /// How many calls came before in their recording, counted no further than the warm-up.
    pub turn: u64,
}

/// A failed allocation.
#[derive(Debug)]
pub struct Refused {
    pub space: SpaceId,
    /// What was in use, and what was asked for.
    pub needed: u64,
    pub limit: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Sweep {
    pub tallies: BTreeMap<Key, Tally>,
    pub gauges: Gauges,
    pub owners: Owners,
    pub others: Others,
    /// The scope's calls that ran to their end.
    pub calls: u64,
    /// Those that panicked, were cancelled or ran out of memory before they reached their peak.
    pub cut_short: u64,
    /// Those that came after [`MAX_TALLIES`] was reached.
    pub overflow: u64,
    /// Whether `every` made some peak cover several calls.
    pub is_thinned: bool,
    /// Whether any call began before the last had ended, as a service's do.
    pub has_overlaps: bool,
    /// The allocations that failed in the scope, by the values of [`Question::fields`].
    pub refusals: BTreeMap<Vec<Option<Value>>, Refused>,
    figures: usize,
    /// Every scope in the recordings.
    pub paths: BTreeSet<String>,
    pub leaks: Vec<Leak>,
    /// What each recording lacks.
    pub caveats: Vec<String>,
}

impl Sweep {
    pub fn read(files: &[PathBuf], question: &Question) -> Result<Self> {
        // What tells two types' `forward` apart is known only once a recording has been read.
        let mut names = vec![Names::default(); files.len()];
        let sweep = Self::read_named(files, &mut names, question)?;
        if !names.iter().any(Names::renames_methods) {
            return Ok(sweep);
        }
        let Some(stream) = files.iter().find(|file| !input::can_reopen(file)) else {
            return Self::read_named(files, &mut names, question);
        };
        bail!(
            "{}: methods of several types share a name, and telling them apart takes a second \
             reading: save the recording as a file",
            stream.display()
        )
    }

    /// Reads each file's paths through its `names`, and leaves there the names that it has.
    fn read_named(files: &[PathBuf], names: &mut [Names], question: &Question) -> Result<Self> {
        let mut sweep = Self::default();
        for (file, names) in files.iter().zip(names) {
            // A bare `forward` is the records' name for whichever type came first, and no row's.
            let scope = Some(names.recorded(&question.scope));
            let scope = scope.filter(|it| names.shown(it) == question.scope).unwrap_or_default();
            let mut reader = Reader {
                sweep: &mut sweep,
                question,
                names,
                scope,
                turn: 0,
                last_end_ns: 0,
                ulimit: None,
                refused_at_ns: None,
                parents: BTreeMap::new(),
            };
            let run = run::read(file, |record| reader.add(record))?;
            reader.finish(run.overview.children_peak_bytes.unwrap_or(0));
            names.clone_from(run.names());
            sweep.caveats.extend(run.caveats().iter().map(|it| format!("{}: {it}", run.file)));
            // What the scope's own calls kept raises each later peak, whatever followed them.
            let is_of_the_scope =
                |kept: &Leak| kept.path == question.scope || is_inside(&question.scope, &kept.path);
            sweep.leaks.extend(
                run.overview
                    .kept
                    .into_iter()
                    .filter(is_of_the_scope)
                    .chain(run.overview.leaks)
                    .filter(|it| it.cause != Cause::Cache),
            );
            let paths = run.overview.scopes.into_iter().map(|stats| stats.path);
            sweep.paths.extend(paths.take(MAX_PATHS.saturating_sub(sweep.paths.len())));
        }
        Ok(sweep)
    }

    fn insert(&mut self, key: Key, tally: Tally) {
        if let Some(known) = self.tallies.get_mut(&key) {
            known.merge(&tally);
        } else if self.tallies.len() < MAX_TALLIES && self.figures < MAX_FIGURES {
            self.figures += tally.size();
            self.tallies.insert(key, tally);
        } else {
            self.overflow += tally.calls;
        }
    }

    /// Removes the tallies that wait for any call from `first` to `last`.
    fn take_awaiting(&mut self, first: u64, last: u64) -> Vec<(Key, Tally)> {
        let start = Key { awaiting: Some(first), ..Key::default() };
        let keys = self.tallies.range(start..).map(|(key, _)| key);
        let keys: Vec<_> = keys.take_while(|key| key.awaiting <= Some(last)).cloned().collect();
        let taken: Vec<_> = keys.iter().filter_map(|key| self.tallies.remove_entry(key)).collect();
        self.figures = self.figures.saturating_sub(taken.iter().map(|it| it.1.size()).sum());
        taken
    }
}

/// Adds one recording to a sweep.
struct Reader<'a> {
    sweep: &'a mut Sweep,
    question: &'a Question,
    names: &'a Names,
    /// The question's scope, as the records spell it. Empty if they cannot have it.
    scope: String,
    turn: u64,
    last_end_ns: u64,
    ulimit: Option<memtrace_format::holdings::Limit>,
    /// Of the last refusal, in a recording whose reports do not say that they had one.
    refused_at_ns: Option<u64>,
    /// The parent of each open call around the scope, in case it ends without a report.
    parents: BTreeMap<u64, u64>,
}

impl Reader<'_> {
    fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Header(header) => self.ulimit = header.ulimit,
            Record::Open(opening) if is_inside(&self.scope, &opening.path) => {
                self.parents.extend(opening.parent.map(|parent| (opening.id, parent)));
                if self.parents.len() > MAX_OPEN_PARENTS {
                    self.parents.pop_first();
                }
            }
            Record::Close(closing) => {
                self.sweep.owners.take(closing.id);
                let awaiting = self.parents.remove(&closing.id);
                for (key, tally) in self.sweep.take_awaiting(closing.id, closing.id) {
                    self.sweep.insert(Key { awaiting, ..key }, tally);
                }
            }
            Record::Report(report) => self.add_report(report),
            Record::Refusal(refusal) => {
                self.refused_at_ns = Some(refusal.at_ns).filter(|_| refusal.count == 0);
                self.add_refusal(refusal);
                self.sweep.gauges.add_ulimit(&refusal.holdings);
            }
            Record::Peak(point) => self.sweep.gauges.add_ulimit(&point.holdings),
            Record::Sample(sample) => {
                sample.holdings.iter().for_each(|held| self.sweep.gauges.add_ulimit(held));
            }
            _ => {}
        }
    }

    fn add_refusal(&mut self, Refusal { path, fields, holdings, requested_bytes, .. }: &Refusal) {
        let is_ours = *path == self.scope || is_inside(path, &self.scope);
        if is_ours && self.sweep.refusals.len() < MAX_TALLIES {
            let setting = self.question.fields().map(|name| fields.get(name).map(Value::of));
            let refused = Refused {
                space: SpaceId::new(holdings.resource, holdings.device.as_deref()),
                needed: holdings.bytes.saturating_add(*requested_bytes),
                limit: holdings.limit.map(|limit| limit.bytes),
            };
            self.sweep.refusals.insert(setting.collect(), refused);
        }
    }

    fn add_report(&mut self, report: &Report) {
        let scope = self.scope.as_str();
        if is_inside(scope, &report.path) {
            self.parents.remove(&report.id);
            let inner = self.sweep.take_awaiting(report.id, report.id);
            self.pass_outward(inner, report);
        } else if report.path == scope && !report.recursive {
            let call = self.call(report);
            self.pass_outward(Vec::from_iter(call), report);
        } else if report.path == scope || is_inside(&report.path, scope) {
            self.sweep.owners.add(report, &self.names.shown(&report.path), &mut self.sweep.gauges);
        }
    }

    fn call(&mut self, report: &Report) -> Option<(Key, Tally)> {
        let sweep = &mut *self.sweep;
        let inside = sweep.owners.take(report.id);
        sweep.has_overlaps |= report.start_ns < self.last_end_ns;
        self.last_end_ns = self.last_end_ns.max(end_ns(report));
        if report.outcome.is_some() || report.refused || self.refused_at_ns >= Some(report.start_ns)
        {
            sweep.cut_short += 1;
            return None;
        }
        let mut tally = Tally { calls: 1, ..Tally::default() };
        tally.owners.extend(inside.uses.iter().map(|(&owner, used)| (owner, used.peak as u64)));
        tally.phases.extend(inside.peaks.iter().filter_map(|(&key, &peak)| Some((key, peak?))));
        for reading in Reading::all_of(report) {
            let Some(gauge) = sweep.gauges.add(&reading, self.ulimit) else { continue };
            let peaks = if reading.is_exact { &mut tally.peaks } else { &mut tally.bounds };
            peaks.insert(gauge, Span::of(reading.peak));
            tally.own_peaks.extend(reading.own_peak.map(|bytes| (gauge, bytes)));
            // A `fast` scope does not read the device, but knows what it has added to it.
            let entry =
                reading.own_peak.and(reading.entry).filter(|_| reading.space.device.is_some());
            for (owner, used) in inside.uses.iter().filter(|(owner, _)| owner.is_on_device) {
                if let Some(entry) = entry {
                    tally
                        .phases
                        .entry((gauge, owner.path))
                        .or_insert(entry.saturating_add_signed(used.top));
                }
            }
        }
        sweep.calls += 1;
        sweep.is_thinned |= report.calls > Some(1);
        let setting = vec![None; self.question.fields().count()];
        let key = Key { awaiting: None, setting, turn: self.turn };
        self.turn = (self.turn + 1).min(WARM_UP_CALLS);
        Some((key, tally))
    }

    /// Gives tallies the fields of `report` that they lack, and has them wait for its parent.
    fn pass_outward(&mut self, tallies: Vec<(Key, Tally)>, report: &Report) {
        if tallies.is_empty() {
            return;
        }
        let question = self.question;

        let others: Vec<_> = (report.fields.iter())
            .filter(|(name, _)| question.fields().all(|named| named != *name))
            .filter_map(|(name, value)| {
                self.sweep.others.add(name, value, report.calls.unwrap_or(1))
            })
            .collect();
        for (mut key, mut tally) in tallies {
            for (value, name) in key.setting.iter_mut().zip(question.fields()) {
                *value = value.take().or_else(|| report.fields.get(name).map(Value::of));
            }
            for &(field, seen) in &others {
                tally.others.entry(field).or_insert(seen);
            }
            self.sweep.insert(Key { awaiting: report.parent, ..key }, tally);
        }
    }

    /// Calls that never ended have no fields to give, and the next recording reuses their ids.
    fn finish(self, children_bytes: u64) {
        for (key, tally) in self.sweep.take_awaiting(0, u64::MAX) {
            self.sweep.insert(Key { awaiting: None, ..key }, tally);
        }
        self.sweep.gauges.end_recording(children_bytes);
        self.sweep.owners.end_recording();
        self.sweep.others.end_recording();
    }
}

pub fn is_inside(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
}
