//! All that the page draws of one recording, gathered in one pass.

use std::path::Path;

use crate::run::Memory;
use crate::run::Run;
use crate::timeline::{Detail, Timeline};
use memtrace::summary::{OutOfMemory, Peak, Resource};
use memtrace_format::space::SpaceId;

use crate::fit::Scatters;
use crate::flame::{self, Moments};
use crate::input::{self, Entry};
use crate::run;

/// A bucket for each pixel of a wide chart, and as many again to zoom into.
const DETAIL: Detail = Detail { each: 2048, all_lanes: 1 << 17, owners: 1024 };
/// Code, stacks and what the allocator retains may come to this much in any program.
const USUAL_BESIDE_THE_HEAP: u64 = 64 << 20;

pub struct Reading {
    pub run: Run,
    pub timeline: Timeline,
    pub moments: Moments,
}

/// Orders runs by how much they need looking at.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gravity {
    ran_out: bool,
    was_cut_short: bool,
    leaks: bool,
    fullness: Option<(Option<u128>, u64)>,
    rank: std::cmp::Reverse<u32>,
}

impl Reading {
    /// Its calls are added to `scatters` too, which all the files share.
    pub fn of(path: &Path, scatters: &mut Scatters) -> Result<Self, input::Error> {
        let mut timeline = Timeline::new(DETAIL);
        let mut moments = Moments::default();
        let mut run = run::read_entries(path, |entry| match entry {
            &Entry::Record(record) => {
                timeline.add(record);
                moments.add(record);
                scatters.add(record);
            }
            Entry::Checkpoint(checkpoint) => {
                timeline.restore(&checkpoint.facts, checkpoint.past.as_ref());
            }
            Entry::DamagedLine => {}
        })?;
        scatters.end_recording();
        flame::add_call_sites(&mut run, &mut moments);
        Ok(Self { run, timeline, moments })
    }

    pub fn gravity(&self) -> Gravity {
        let run = &self.run;
        Gravity {
            ran_out: deaths(run).next().is_some(),
            was_cut_short: !run.ending.is_deliberate(),
            leaks: !run.overview.leaks.is_empty(),
            fullness: self.fullest().map(|memory| self.fullness(memory)),
            rank: std::cmp::Reverse(run.rank),
        }
    }

    /// The memory that the answer is about: the one that ran out, leaks or was fullest.
    pub fn subject(&self) -> Option<&Memory> {
        let run = &self.run;
        let died = deaths(run).map(|death| (death.resource, &death.device));
        let leaks = run.overview.leaks.iter().map(|leak| (leak.resource, &leak.device));
        died.chain(leaks)
            .find_map(|(resource, device)| self.memory(resource, device.as_deref()))
            .or_else(|| {
                let fullest = self.fullest()?;
                // The heap has owners, so it stands for the host unless it misses most of the memory.
                let explains = |heap: &&Memory| {
                    let beside = fullest.peak_bytes.saturating_sub(heap.peak_bytes);
                    fullest.space.resource == Resource::Rss
                        && beside <= heap.peak_bytes.max(USUAL_BESIDE_THE_HEAP)
                };
                self.memory(Resource::Heap, None).filter(explains).or(Some(fullest))
            })
    }

    /// The overview's entry for a space. A card that was read whole only while idle has none.
    pub fn peak(&self, space: &SpaceId) -> Option<&Peak> {
        let is_it = |peak: &&Peak| (peak.resource, &peak.device) == (space.resource, &space.device);
        self.run.overview.peaks.iter().find(is_it)
    }

    /// A peak's own limit may be a `ulimit`, which is tighter than the memory's.
    pub fn limit_bytes(&self, memory: &Memory) -> Option<u64> {
        self.peak(&memory.space).and_then(|peak| peak.limit_bytes).or(memory.limit_bytes)
    }

    /// The millionths of its limit that a memory's peak took, if it has one, and then its bytes.
    fn fullness(&self, memory: &Memory) -> (Option<u128>, u64) {
        let share = |limit| u128::from(memory.peak_bytes) * 1_000_000 / u128::from(limit);
        (self.limit_bytes(memory).map(share), memory.peak_bytes)
    }

    /// Of equals, the first.
    fn fullest(&self) -> Option<&Memory> {
        self.run.memory.iter().rev().max_by_key(|memory| self.fullness(memory))
    }

    fn memory(&self, resource: Resource, device: Option<&str>) -> Option<&Memory> {
        let is_it =
            |it: &&Memory| (it.space.resource, it.space.device.as_deref()) == (resource, device);
        self.run.memory.iter().find(is_it)
    }
}

/// The failed allocations that the program did not get over.
pub fn deaths(run: &Run) -> impl Iterator<Item = &OutOfMemory> {
    run.overview.out_of_memory.iter().filter(|failure| !failure.recovered)
}
