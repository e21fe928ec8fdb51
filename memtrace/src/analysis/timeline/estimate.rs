//! Works out who holds a space between two readings of its owners, from what the calls say.
//!
//! The level is known at every call's edges. A rise goes to the scope that was running, and a fall
//! comes out of the latest rises. Each report then sets right what its path held at entry, so an
//! owner is seldom wrong for longer than until its next call.

use std::sync::Arc;

use super::division::Division;
use super::past::{Basis, Name, Portion};
use crate::model::held::{Census, CensusEntry, Held, HeldAtEntry, LARGE_BYTES};
use crate::model::report::Report;

/// Beyond this the smallest is forgotten.
const MAX_HOLDERS: usize = 64;

/// One space's share of a census's entry.
pub(super) type Part = fn(&CensusEntry) -> Held;

#[derive(Debug, Default)]
pub(super) struct Estimate {
    /// The one that rose last is last.
    holders: Vec<Holder>,
    /// What the owners that are too small to be followed hold together.
    unnamed_bytes: u64,
}

#[derive(Debug)]
struct Holder {
    name: Arc<Name>,
    bytes: u64,
    /// What it has been seen to keep from one call to the next. A fall takes this last.
    kept: u64,
    /// `bytes` as its latest call began, until that call's report.
    at_entry: Option<u64>,
    /// What falls have taken from it since it was last known, and may have to give back.
    taken: u64,
}

impl Estimate {
    /// Starts again from a reading.
    pub(super) fn reset(&mut self, reading: &Division) {
        for holder in &mut self.holders {
            let is_read = reading.portions.iter().any(|it| it.owner.path == holder.name.path);
            holder.learn(if is_read { holder.bytes } else { 0 });
        }
        for portion in &reading.portions {
            let index = self.index_of(&portion.owner.path);
            let has_risen = portion.bytes > self.holders[index].bytes;
            self.holders[index].name = Arc::clone(&portion.owner);
            self.holders[index].learn(portion.bytes);
            if has_risen {
                self.holders[index..].rotate_left(1);
            }
        }
        self.unnamed_bytes = reading.bytes.saturating_sub(self.named_bytes());
    }

    pub(super) fn enter(&mut self, path: &str) {
        let index = self.index_of(path);
        self.holders[index].at_entry = Some(self.holders[index].bytes);
    }

    /// Takes what a call's path really held as the call began. What it had too much or too little
    /// of was a fall laid at the wrong door, so the others make up the difference.
    pub(super) fn correct(&mut self, report: &Report, held: &HeldAtEntry) {
        let index = self.index_of(&report.path);
        let mut holder = self.holders.remove(index);
        if holder.name.source.is_none() {
            holder.name = Arc::new(Name::new(&report.path, Some((&report.file, report.line))));
        }
        let (believed, kept) = (holder.bytes, bytes_of(held.own));
        holder.kept = kept;
        holder.learn(match holder.at_entry {
            Some(entry) => kept.saturating_add(believed).saturating_sub(entry),
            None => believed,
        });
        let mut surplus = believed.saturating_sub(holder.bytes);
        for other in self.holders.iter_mut().rev() {
            let given = other.taken.min(surplus);
            other.bytes = other.bytes.saturating_add(given);
            (other.taken, surplus) = (other.taken - given, surplus - given);
        }
        self.unnamed_bytes = self.unnamed_bytes.saturating_add(surplus);
        self.free(holder.bytes.saturating_sub(believed));
        self.holders.insert(index, holder);
    }

    /// Takes what a census says of the paths.
    pub(super) fn count(&mut self, census: &Census, part: Part) {
        for holder in self.holders.iter_mut().filter(|holder| !holder.name.path.is_empty()) {
            // It leaves out the paths that hold little.
            match census.of(&holder.name.path).map(|entry| bytes_of(part(&entry))) {
                Some(0) => holder.learn(holder.bytes.min(4 * LARGE_BYTES)),
                Some(bytes) => holder.learn(bytes),
                None => {}
            }
        }
    }

    /// Makes the owners add up to `level`, which was reached while `running` was the innermost scope.
    pub(super) fn settle(&mut self, level: u64, running: &str) {
        let sum = self.named_bytes().saturating_add(self.unnamed_bytes);
        if level > sum {
            let index = self.index_of(running);
            self.holders[index].bytes += level - sum;
            self.holders[index..].rotate_left(1);
        } else {
            self.free(sum - level);
        }
    }

    pub(super) fn division(&self, at_ns: u64, level: u64) -> Division {
        let portions = self.holders.iter().filter(|holder| holder.bytes > 0).map(|holder| {
            Portion { owner: Arc::clone(&holder.name), bytes: holder.bytes, estimated: true }
        });
        Division::new(at_ns, level, Basis::Estimate, portions)
    }

    fn free(&mut self, mut bytes: u64) {
        for spares_the_kept in [true, false] {
            for holder in self.holders.iter_mut().rev() {
                let floor = if spares_the_kept { holder.kept } else { 0 };
                let freed = holder.bytes.saturating_sub(floor).min(bytes);
                (holder.bytes, bytes) = (holder.bytes - freed, bytes - freed);
                holder.taken = holder.taken.saturating_add(freed);
            }
            let freed = self.unnamed_bytes.min(bytes);
            (self.unnamed_bytes, bytes) = (self.unnamed_bytes - freed, bytes - freed);
        }
    }

    fn named_bytes(&self) -> u64 {
        self.holders.iter().fold(0, |sum, holder| holder.bytes.saturating_add(sum))
    }

    fn index_of(&mut self, path: &str) -> usize {
        self.holders.iter().rposition(|holder| holder.name.path == path).unwrap_or_else(|| {
            if self.holders.len() == MAX_HOLDERS {
                let smallest = (0..MAX_HOLDERS).min_by_key(|&index| self.holders[index].bytes);
                let smallest = self.holders.remove(smallest.unwrap_or(0));
                self.unnamed_bytes = self.unnamed_bytes.saturating_add(smallest.bytes);
            }
            let name = Arc::new(Name::new(path, None));
            self.holders.push(Holder { name, bytes: 0, kept: 0, at_entry: None, taken: 0 });
            self.holders.len() - 1
        })
    }
}

impl Holder {
    /// Takes a figure that is newer than anything that its open call will report.
    fn learn(&mut self, bytes: u64) {
        (self.bytes, self.kept, self.at_entry, self.taken) = (bytes, self.kept.min(bytes), None, 0);
    }
}

fn bytes_of(held: Held) -> u64 {
    held.large_bytes.saturating_add(held.small_bytes)
}
