//! What is known of each file at one moment, and the order that they are listed in.

use std::path::Path;
use std::sync::Arc;

use crate::run::Memory;
use crate::run::Run;

use super::status::Status;

/// One file, as of the latest look.
#[derive(Clone, Debug)]
pub struct Rank {
    pub file: String,
    /// `None` until a header has been read.
    pub run: Option<Arc<Run>>,
    pub status: Status,
    /// Trouble with the file.
    pub notes: Vec<String>,
}

impl Rank {
    pub fn unread(path: &Path) -> Self {
        let file = path.display().to_string();
        Self { file, run: None, status: Status::Reading, notes: Vec::new() }
    }

    /// The space that has come closest to its limit.
    pub fn fullest(&self) -> Option<&Memory> {
        self.run.as_ref()?.memory.iter().min_by_key(|memory| memory.fullest_first())
    }
}

/// The indices of `ranks`, the fullest first. That goes by peaks, as in `report`: an order by the
/// levels now would change with every phase of a step.
pub fn order(ranks: &[Rank]) -> Vec<usize> {
    let mut order: Vec<_> = (0..ranks.len()).collect();
    order.sort_by_cached_key(|&index| {
        let fullness = ranks[index].fullest().map(Memory::fullest_first);
        (fullness.is_none(), fullness, ranks[index].run.as_ref().map_or(u32::MAX, |run| run.rank))
    });
    order
}
