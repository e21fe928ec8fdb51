//! What one owner held at each call of a scope.

use serde::{Deserialize, Serialize};

use super::growth::Growth;
use super::point::Tick;
use super::series::Series;
use crate::model::held::{Held, LARGE_BYTES};

/// An owner may be one of many that share a leak, so these are far below a verdict's threshold.
const MIN_LARGE_BYTES: u64 = 4 * LARGE_BYTES;
const MIN_SMALL_BYTES: u64 = 8 * LARGE_BYTES;
/// Where only the count shows a rise, it must be this many blocks.
const MIN_BLOCKS_ALONE: u64 = 16;

/// Large and small blocks are followed apart, so that buffers do not drown a leak of small ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Holding {
    large: Series,
    /// The count of large blocks times their least size: a lower bound on their bytes that no
    /// block's size disturbs.
    blocks: Series,
    small: Series,
}

/// How an owner's memory rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    /// Large blocks pile up.
    Large,
    /// Small blocks pile up.
    Small,
    /// Large blocks pile up among others whose sizes hide by how much.
    Counted,
    /// The same few blocks are replaced by larger ones, as growing batches are.
    Resized,
}

impl Holding {
    /// Says whether there is a notable new high.
    #[inline]
    pub(super) fn push(&mut self, tick: Tick, held: Held) -> bool {
        self.large.push(tick, held.large_bytes)
            | self.blocks.push(tick, held.blocks.saturating_mul(LARGE_BYTES))
            | self.small.push(tick, held.small_bytes)
    }

    /// Adds the latest figures once more.
    pub(super) fn repeat(&mut self, tick: Tick) {
        for series in [&mut self.large, &mut self.blocks, &mut self.small] {
            series.extend(tick, series.latest().unwrap_or(0));
        }
    }

    pub(super) fn series(&self) -> [&Series; 3] {
        [&self.large, &self.blocks, &self.small]
    }

    /// The series that shows a rise of this manner.
    pub(super) fn series_for(&self, manner: Manner) -> &Series {
        if manner == Manner::Small { &self.small } else { &self.large }
    }

    /// How far apart its least and its most have been since `at_ns`.
    pub(super) fn swing_since(&self, at_ns: u64) -> u64 {
        self.large.swing_since(at_ns).saturating_add(self.small.swing_since(at_ns))
    }

    pub(super) fn rises(&self) -> impl Iterator<Item = (Manner, Growth)> {
        let small = self.small.growth(MIN_SMALL_BYTES);
        self.large_rise().into_iter().chain(small.map(|growth| (Manner::Small, growth)))
    }

    fn large_rise(&self) -> Option<(Manner, Growth)> {
        let Some(growth) = self.large.growth(MIN_LARGE_BYTES) else {
            let count = self.blocks.growth(MIN_BLOCKS_ALONE * LARGE_BYTES)?;
            return Some((Manner::Counted, self.in_bytes(count)));
        };
        let more_blocks = self.blocks.rise_during(&growth) / LARGE_BYTES;
        let piles_up = growth.doubles
            || more_blocks >= (growth.calls / 8).max(4)
            || self.blocks.growth(4 * LARGE_BYTES).is_some();
        Some((if piles_up { Manner::Large } else { Manner::Resized }, growth))
    }

    /// The best guess at the bytes behind a rise in the count.
    fn in_bytes(&self, count: Growth) -> Growth {
        let bytes = self.large.rise_during(&count).max(count.bytes());
        let from = self.large.floor_since(count.began_ns).unwrap_or(0);
        let per_call = bytes as f64 / count.calls.max(1) as f64;
        Growth { from, to: from.saturating_add(bytes), per_call, ..count }
    }
}
