//! The figures of a report that are there only for leaks to be judged by.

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
}

/// [`HeldAtEntry`] on a CUDA device that the listener hears.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HeldOnDevice {
    pub(crate) ordinal: usize,
    pub(crate) held: HeldAtEntry,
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
