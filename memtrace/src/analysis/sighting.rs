//! The highest levels that calls saw: all that is known of a peak whose allocations are not heard.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::observation::{self, Observation};
use super::peak::Peak;
use super::space::PerSpace;
use crate::model::fields::Fields;
use crate::model::report::Report;
use crate::model::resource::Resource;

/// What the reports of one shard saw of each space.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sightings(PerSpace<Sighting>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Sighting {
    highest: u64,
    any_inexact: bool,
    limit_bytes: Option<u64>,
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

/// Whether a call that saw `seen` stands for a peak of `highest`. The resident set creeps up by
/// pages long after the call that made it large, which should keep the credit.
fn stands_for(resource: Resource, seen: u64, highest: u64) -> bool {
    let creep = if resource == Resource::Rss { highest / 100 } else { 0 };
    seen >= highest - creep
}

impl Sightings {
    pub(super) fn is_sound(&self) -> bool {
        self.0.is_sound()
    }

    #[inline]
    pub(crate) fn add(&mut self, report: &Report) {
        // A `fast` scope sees only the heap, and would spend a fifth of its time in the general way.
        let is_of_the_heap_alone = report.rss_bytes.is_none()
            && report.rss_peak_bytes.is_none()
            && report.devices.is_empty();
        if is_of_the_heap_alone
            && let Some(heap) = observation::heap_at_exit(report)
            && let Some(sighting) = self.0.get_mut(&heap)
        {
            sighting.add(&heap, report);
        } else {
            self.add_in_general(report);
        }
    }

    #[inline(never)]
    fn add_in_general(&mut self, report: &Report) {
        for observation in observation::at_exit(report).chain(observation::beyond_pools(report)) {
            if let Some((_, sighting)) = self.0.entry(&observation) {
                sighting.add(&observation, report);
            }
        }
    }

    /// Adds what another shard saw.
    pub(crate) fn merge(&mut self, other: &Self) {
        for (space, theirs) in other.0.iter() {
            if let Some((_, ours)) = self.0.of(space.resource, space.device.as_deref()) {
                ours.merge(theirs, space.resource);
            }
        }
    }

    /// Adds a level that no call reported. If it is `exact`, nothing was ever higher.
    pub(super) fn raise(&mut self, observation: &Observation<'_>) {
        if let Some((_, sighting)) = self.0.entry(observation) {
            let exact = observation.peak.is_some_and(|peak| peak.exact);
            let is_higher = observation.highest() > sighting.highest;
            sighting.any_inexact = !exact && (sighting.any_inexact || is_higher);
            sighting.highest = sighting.highest.max(observation.highest());
            sighting.limit_bytes = observation.limit_bytes.or(sighting.limit_bytes);
        }
    }

    /// A peak without owners for each space.
    pub(super) fn peaks(&self) -> impl Iterator<Item = Peak> {
        self.0.iter().map(|(space, sighting)| {
            let witness = (sighting.witness.as_ref())
                .filter(|witness| stands_for(space.resource, witness.bytes, sighting.highest));
            Peak {
                exact: !sighting.any_inexact,
                path: witness.map(|witness| witness.path.to_string()),
                fields: witness.map(|witness| witness.fields.clone()).unwrap_or_default(),
                limit_bytes: sighting.limit_bytes,
                ..Peak::at_least(space.resource, space.device.as_deref(), sighting.highest)
            }
        })
    }
}

impl Sighting {
    #[inline]
    fn add(&mut self, observation: &Observation<'_>, report: &Report) {
        let bytes = observation.highest();
        self.highest = self.highest.max(bytes);
        self.any_inexact |= !observation.peak.is_some_and(|peak| peak.exact);
        self.limit_bytes = observation.limit_bytes.or(self.limit_bytes);
        match &mut self.witness {
            Some(witness) if stands_for(observation.resource, witness.bytes, bytes) => {
                if witness.enclosing == Some(report.id) {
                    witness.fields = witness.fields.inside(Some(&report.fields));
                    witness.enclosing = report.parent;
                }
            }
            witness => {
                *witness = Some(Witness {
                    bytes,
                    end_ns: observation.at_ns,
                    path: report.path.clone(),
                    fields: report.fields.clone(),
                    enclosing: report.parent,
                });
            }
        }
    }

    fn merge(&mut self, other: &Self, resource: Resource) {
        self.highest = self.highest.max(other.highest);
        self.any_inexact |= other.any_inexact;
        self.limit_bytes = self.limit_bytes.or(other.limit_bytes);
        let claim = |witness: &Witness| {
            (stands_for(resource, witness.bytes, self.highest), Reverse(witness.end_ns))
        };
        if other.witness.as_ref().map(claim) > self.witness.as_ref().map(claim) {
            self.witness.clone_from(&other.witness);
        }
    }
}
