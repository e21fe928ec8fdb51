//! Memory that has been found to rise, before it is part of a verdict.

use memtrace_format::history::{History, Size};
use memtrace_format::space::{Resource, SpaceId};

use super::growth::Growth;
use super::verdict::{Age, Cause, Finding, FindingKind, GrowingField};

#[derive(Clone, Debug)]
pub(super) struct Rise<'a> {
    pub(super) space: &'a SpaceId,
    /// The outermost scope that was repeated meanwhile. `None` if none was, and then the growth's
    /// calls are milliseconds.
    pub(super) looped_in: Option<&'a str>,
    pub(super) growth: Growth,
    /// How many calls lie between two samples.
    pub(super) every: u64,
    pub(super) cause: Cause,
    /// Who holds it, unless it is of a total.
    pub(super) owners: Vec<Share<'a>>,
    /// When most of it was freed, if it has been.
    pub(super) given_back_ns: Option<u64>,
    /// The limit less the latest call's peak, for a total.
    pub(super) room: Option<u64>,
    /// Whether Rust's heap stayed level meanwhile, for a rise of the resident set.
    pub(super) is_heap_flat: bool,
    /// Whether it is the part of the resident set that `malloc` has handed out.
    pub(super) is_in_malloc: bool,
    /// For a backlog, how long its latest blocks waited.
    pub(super) wait_ns: Option<u64>,
    /// For a cache, the field that grew with it.
    pub(super) field: Option<GrowingField>,
}

/// One owner's part in a rise.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share<'a> {
    pub(super) history: &'a History,
    /// How much it has grown, and how much of the rise it holds.
    pub(super) grown: u64,
    pub(super) live: u64,
}

impl Share<'_> {
    /// The owner's survivors, in stretches of equally many calls.
    pub(super) fn ages(&self) -> Vec<Age> {
        const MAX_STRETCHES: u64 = 32;
        let points = self.history.series.points();
        let Some(last) = points.last() else { return Vec::new() };
        let all = points.iter().fold(0_u64, |sum, it| sum.saturating_add(it.samples));
        let widest = points.iter().map(|it| it.samples).max().unwrap_or(1);
        let width = all.div_ceil(MAX_STRETCHES).max(widest).next_power_of_two();
        let (mut ages, mut passed) = (Vec::<Age>::new(), 0_u64);
        for point in points {
            let bytes = point.survivors.bytes.max(0) as u64;
            let is_new_stretch = passed / width >= ages.len() as u64;
            match ages.last_mut() {
                Some(age) if !is_new_stretch => age.bytes = age.bytes.saturating_add(bytes),
                _ => ages.push(Age { age_ns: last.at.at_ns.saturating_sub(point.at.at_ns), bytes }),
            }
            passed = passed.saturating_add(point.samples);
        }
        ages
    }

    pub(super) fn is_estimated(&self) -> bool {
        self.history.size == Size::Small && self.history.space.resource == Resource::Heap
    }
}

impl<'a> Rise<'a> {
    pub(super) fn new(
        space: &'a SpaceId,
        looped_in: Option<&'a str>,
        growth: Growth,
        cause: Cause,
    ) -> Self {
        let (owners, room, wait_ns) = Default::default();
        Self {
            space,
            looped_in,
            growth,
            every: 1,
            cause,
            owners,
            given_back_ns: None,
            is_heap_flat: false,
            is_in_malloc: false,
            room,
            wait_ns,
            field: None,
        }
    }

    /// The note for a rise that is no leak.
    pub(super) fn as_finding(&self, kind: FindingKind) -> Finding {
        Finding {
            kind,
            path: self.looped_in.unwrap_or_default().to_owned(),
            resource: self.space.resource,
            device: self.space.device.clone(),
            bytes_per_call: self.growth.per_call.round() as u64,
            calls: self.growth.calls,
            from_bytes: self.growth.from,
            to_bytes: self.growth.to,
        }
    }
}

/// What the searches have found so far.
#[derive(Debug, Default)]
pub(super) struct Found<'a> {
    pub(super) rises: Vec<Rise<'a>>,
    pub(super) findings: Vec<Finding>,
}
