//! The figures of a report that are there only for leaks to be judged by.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// A block of this size or more is large. On the heap, only those remember their owner.
pub(crate) const LARGE_BYTES: u64 = 32 << 10;

/// What one owner holds of one resource, without the scopes inside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub(crate) struct Held {
    /// In large blocks.
    pub(crate) large_bytes: u64,
    /// How many such blocks there are.
    pub(crate) blocks: u64,
    /// In small blocks: on the heap, by a sample.
    pub(crate) small_bytes: u64,
}

impl Held {
    fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

impl From<[u64; 3]> for Held {
    fn from([large_bytes, blocks, small_bytes]: [u64; 3]) -> Self {
        Self { large_bytes, blocks, small_bytes }
    }
}

impl From<Held> for [u64; 3] {
    fn from(held: Held) -> Self {
        [held.large_bytes, held.blocks, held.small_bytes]
    }
}

/// What three owners held as a call began. The last two may never report by themselves, yet a loop
/// that they run repeats this call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HeldAtEntry {
    /// The call's own path, from its earlier calls.
    #[serde(skip_serializing_if = "Held::is_nothing")]
    pub(crate) own: Held,
    /// The path directly around it.
    #[serde(skip_serializing_if = "Held::is_nothing")]
    pub(crate) caller: Held,
    /// The code outside all scopes.
    #[serde(skip_serializing_if = "Held::is_nothing")]
    pub(crate) outside: Held,
    /// The process's futures that are scopes and have yet to end. memtrace's records of them are in
    /// `outside`, on the heap.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) open_futures: u64,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// [`HeldAtEntry`] on a CUDA device that the listener hears.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HeldOnDevice {
    pub(crate) ordinal: usize,
    pub(crate) held: HeldAtEntry,
}

/// What the paths held as a call ended. Only those that could be leaking are listed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Census {
    /// The largest, in no order.
    paths: Vec<CensusEntry>,
    /// Whether some were left out for lack of room.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_cut: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CensusEntry {
    pub(crate) path: Cow<'static, str>,
    #[serde(skip_serializing_if = "Held::is_nothing")]
    pub(crate) heap: Held,
    /// On all devices together.
    #[serde(skip_serializing_if = "Held::is_nothing")]
    pub(crate) vram: Held,
}

impl CensusEntry {
    fn bytes(&self) -> u64 {
        [self.heap, self.vram].iter().map(|held| held.large_bytes + held.small_bytes).sum()
    }
}

impl Census {
    const MAX_PATHS: usize = 48;

    pub(crate) fn add(&mut self, entry: CensusEntry) {
        if entry.bytes() < 4 * LARGE_BYTES {
            return;
        }
        if self.paths.len() < Self::MAX_PATHS {
            return self.paths.push(entry);
        }
        self.is_cut = true;
        let least = self.paths.iter_mut().min_by_key(|listed| listed.bytes());
        if let Some(least) = least.filter(|least| least.bytes() < entry.bytes()) {
            *least = entry;
        }
    }

    /// What `path` held, to within a few blocks, if that is known.
    pub(crate) fn of(&self, path: &str) -> Option<CensusEntry> {
        let listed = self.paths.iter().take(Self::MAX_PATHS).find(|entry| entry.path == path);
        listed.cloned().or_else(|| (!self.is_cut).then(CensusEntry::default))
    }

    pub(crate) fn is_whole(&self) -> bool {
        !self.is_cut
    }
}

/// What the resident set was made of as a call began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Resident {
    /// The part that is mapped files and shared memory.
    pub(crate) mapped: u64,
    /// The size of all private writable mappings, resident or not.
    pub(crate) writable: u64,
    /// From the last time that the C library was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) malloc: Option<Malloc>,
}

/// The state of the C library's allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Malloc {
    /// In use, and no part of Rust's heap. Without heap figures, that is in it too.
    pub(crate) native: u64,
    /// Free, and kept for later.
    pub(crate) retained: u64,
}
