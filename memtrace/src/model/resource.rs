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
    /// The resident set. A leak names it only where the heap does not explain its growth.
    Rss,
}

/// Whether a probe's name says that it reads a native pool in the host's memory, as `cpu:ort` does.
pub(crate) fn is_host_pool(device: &str) -> bool {
    device.starts_with("cpu:")
}

/// How close memory came to its limit, for comparing cards and containers of different sizes.
///
/// Figures are ordered by their share of the limit. Those with no known limit are less than all
/// others, and are ordered by their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fullness {
    /// In units of 2^-64.
    share: Option<u128>,
    bytes: u64,
}

impl Fullness {
    pub(crate) fn new(bytes: u64, limit: Option<u64>) -> Self {
        let scaled = u128::from(bytes) << 64;
        Self { share: limit.and_then(|limit| scaled.checked_div(limit.into())), bytes }
    }
}
