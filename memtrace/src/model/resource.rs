//! The kinds of memory that memtrace measures.

use serde::{Deserialize, Serialize};

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// The heap of all threads.
    Heap,
    /// What this process has in use on a device.
    Vram,
    /// What any process has in use on a card whose pool this one does not use.
    WholeCard,
    /// The resident set, where the heap does not explain its growth.
    Rss,
}
