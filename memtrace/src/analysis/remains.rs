//! What a path was seen to hold after its last call, by the censuses that other calls ended with.

use serde::{Deserialize, Serialize};

use crate::model::held::Held;

/// The first and the latest few are enough: what matters is who freed the memory.
const MAX_SIGHTINGS: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Remains(Vec<Remainder>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Remainder {
    /// The index of the row whose call had just ended.
    pub(super) seen_by: usize,
    pub(super) at_ns: u64,
    pub(super) heap: Held,
    pub(super) vram: Held,
}

impl Remains {
    /// Keeps it if it is news. Those from before `last_end_ns` are out of date.
    pub(super) fn add(&mut self, next: Remainder, last_end_ns: u64) {
        self.0.retain(|it| it.at_ns >= last_end_ns);
        if self.0.last().is_none_or(|last| (last.heap, last.vram) != (next.heap, next.vram)) {
            if self.0.len() >= MAX_SIGHTINGS {
                self.0.remove(1);
            }
            self.0.push(next);
        }
    }

    pub(super) fn since(&self, at_ns: u64) -> impl Iterator<Item = &Remainder> {
        self.0.iter().filter(move |it| it.at_ns >= at_ns)
    }

    pub(super) fn is_sound(&self) -> bool {
        self.0.len() <= MAX_SIGHTINGS
    }
}
