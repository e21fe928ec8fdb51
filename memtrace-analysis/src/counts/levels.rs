//! The levels that calls saw: all that is known of a peak whose allocations are not heard.

use std::borrow::Cow;
use std::cmp::Reverse;

use memtrace_format::fields::Fields;
use memtrace_format::report::Report;
use memtrace_format::space::{Resource, SpaceId};
use serde::{Deserialize, Serialize};

use crate::observation::{self, Observation};
use crate::peak::Peak;
use crate::per_space::PerSpace;

/// What was seen of each space.
#[derive(Clone, Debug, Default)]
pub struct Levels(pub(super) PerSpace<Level>);

/// What was seen of one space.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Level {
    /// The highest level.
    pub highest: u64,
    /// Whether that may be below the peak.
    any_inexact: bool,
    /// The latest limit.
    pub limit_bytes: Option<u64>,
    /// When the latest level was read, and what it was.
    pub last: Option<(u64, u64)>,
    /// The most that was reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved: Option<u64>,
    /// When that was last read, and what it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_reserved: Option<(u64, u64)>,
    /// Of the resident set, the most that was mapped files or shared memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapped: Option<u64>,
    witness: Option<Witness>,
}

/// The first call to end that saw the highest level, which makes it the innermost.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Witness {
    bytes: u64,
    end_ns: u64,
    path: Cow<'static, str>,
    fields: Fields,
    /// The next call around it, whose fields are added when it ends.
    enclosing: Option<u64>,
}

/// Whether a call that saw `seen` stands for a peak of `highest`. The resident set creeps up by pages
/// long after the call that made it large, which should keep the credit.
fn stands_for(resource: Resource, seen: u64, highest: u64) -> bool {
    let creep = if resource == Resource::Rss { highest / 100 } else { 0 };
    seen >= highest - creep
}

impl Levels {
    #[inline]
    pub(super) fn add(&mut self, report: &Report) {
        // A `fast` scope sees only the heap, and would spend a fifth of its time in the general way.
        let is_of_the_heap_alone = report.rss_bytes.is_none() && report.devices.is_empty();
        if is_of_the_heap_alone
            && let Some(heap) = observation::heap_at_exit(report)
            && let Some(level) = self.0.get_mut(&heap)
        {
            level.add(&heap, report);
        } else {
            self.add_in_general(report);
        }
    }

    #[inline(never)]
    fn add_in_general(&mut self, report: &Report) {
        for observation in observation::at_exit(report).chain(observation::beyond_pools(report)) {
            if let Some((space, level)) = self.0.entry(&observation) {
                level.add(&observation, report);
                let resident = report.resident.filter(|_| space.resource == Resource::Rss);
                level.mapped = level.mapped.max(resident.map(|it| it.mapped));
            }
        }
    }

    /// Adds a level that no call reported. If it has an exact peak, nothing was ever higher.
    pub fn note(&mut self, observation: &Observation<'_>) {
        if let Some((_, level)) = self.0.entry(observation) {
            let exact = observation.peak.is_some_and(|peak| peak.exact);
            level.any_inexact =
                !exact && (level.any_inexact || observation.highest() > level.highest);
            level.read(observation);
        }
    }

    /// Takes in what others saw.
    pub fn merge(&mut self, other: &Self) {
        for (space, level) in other.0.iter() {
            self.merge_one(space, level);
        }
    }

    /// False if there are too many spaces.
    pub(super) fn merge_one(&mut self, space: &SpaceId, other: &Level) -> bool {
        let Some((_, level)) = self.0.of(space.resource, space.device.as_deref()) else {
            return false;
        };
        level.highest = level.highest.max(other.highest);
        level.any_inexact |= other.any_inexact;
        level.limit_bytes = level.limit_bytes.or(other.limit_bytes);
        (level.last, level.mapped) = (level.last.max(other.last), level.mapped.max(other.mapped));
        level.reserved = level.reserved.max(other.reserved);
        level.last_reserved = level.last_reserved.max(other.last_reserved);
        let claim = |it: &Witness| {
            (stands_for(space.resource, it.bytes, level.highest), Reverse(it.end_ns))
        };
        if other.witness.as_ref().map(claim) > level.witness.as_ref().map(claim) {
            level.witness.clone_from(&other.witness);
        }
        true
    }

    /// Each space, in the order that they are listed in.
    pub fn each(&self) -> impl Iterator<Item = &(SpaceId, Level)> {
        self.0.iter()
    }

    pub(crate) fn of(&self, space: &SpaceId) -> Option<&Level> {
        self.0.iter().find(|(it, _)| it == space).map(|(_, level)| level)
    }

    /// A peak without owners for each space.
    pub(crate) fn peaks(&self) -> impl Iterator<Item = Peak> {
        self.0.iter().map(|(space, level)| {
            let witness = level
                .witness
                .as_ref()
                .filter(|it| stands_for(space.resource, it.bytes, level.highest));
            Peak {
                exact: !level.any_inexact,
                path: witness.map(|witness| witness.path.to_string()),
                fields: witness.map(|witness| witness.fields.clone()).unwrap_or_default(),
                limit_bytes: level.limit_bytes,
                reserved_bytes: level.reserved,
                ..Peak::at_least(space.resource, space.device.as_deref(), level.highest)
            }
        })
    }
}

impl Level {
    #[inline]
    fn read(&mut self, observation: &Observation<'_>) {
        self.highest = self.highest.max(observation.highest());
        self.limit_bytes = observation.limit_bytes.or(self.limit_bytes);
        if let Some(bytes) = observation.reserved_bytes {
            self.reserved = self.reserved.max(Some(bytes));
            self.last_reserved = self.last_reserved.max(Some((observation.at_ns, bytes)));
        }
        // Threads write out of order.
        if let Some(bytes) = observation.bytes
            && self.last.is_none_or(|(at_ns, _)| at_ns <= observation.at_ns)
        {
            self.last = Some((observation.at_ns, bytes));
        }
    }

    #[inline]
    fn add(&mut self, observation: &Observation<'_>, report: &Report) {
        let bytes = observation.highest();
        self.read(observation);
        self.any_inexact |= !observation.peak.is_some_and(|peak| peak.exact);
        match &mut self.witness {
            Some(witness) if stands_for(observation.resource, witness.bytes, bytes) => {
                if witness.enclosing == Some(report.id) {
                    witness.fields = witness.fields.inside(Some(&report.fields));
                    witness.enclosing = report.parent;
                }
            }
            witness => {
                let (path, fields) = (report.path.clone(), report.fields.clone());
                *witness = Some(Witness {
                    bytes,
                    end_ns: observation.at_ns,
                    path,
                    fields,
                    enclosing: report.parent,
                });
            }
        }
    }
}
