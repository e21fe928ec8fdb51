//! Compares the memory of several runs, or of one run's devices.

use super::memory::Memory;
use super::summary::Run;
use memtrace_format::space::Resource;
use memtrace_format::space::listing_order;

/// The run that came closest to a limit, and in which space.
#[derive(Clone, Copy, Debug)]
pub struct Fullest<'a> {
    /// The run.
    pub run: &'a Run,
    /// Its fullest space.
    pub memory: &'a Memory,
}

/// `None` if no run has a figure for memory. Of equals, the first.
pub fn fullest(runs: &[Run]) -> Option<Fullest<'_>> {
    let candidates =
        runs.iter().flat_map(|run| run.memory.iter().map(move |memory| Fullest { run, memory }));
    candidates.rev().max_by_key(|candidate| candidate.memory.fullness())
}

/// The resources that any of the runs has a figure for, devices first.
pub fn resources_in<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Resource> {
    let memories = runs.into_iter().flat_map(|run| &run.memory);
    let mut resources: Vec<_> = memories.map(|memory| memory.space.resource).collect();
    resources.sort_by_key(|&resource| listing_order(resource));
    resources.dedup();
    resources
}

impl Run {
    /// The space of `resource` that came closest to its limit.
    pub fn fullest(&self, resource: Resource) -> Option<&Memory> {
        self.memory_of(resource).max_by_key(|memory| memory.fullness())
    }

    fn memory_of(&self, resource: Resource) -> impl Iterator<Item = &Memory> {
        self.memory.iter().filter(move |memory| memory.space.resource == resource)
    }
}
