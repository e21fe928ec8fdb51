//! Adds reports up, at a cost for each that does not depend on how many paths there are.
//!
//! Each thread's [`Shard`] adds up the reports of its hot scopes, and hands the rest to the one
//! [`Tree`], which has a row for each path. [`Facts`] are all of them together.

mod facts;
pub(crate) mod floors;
mod histogram;
pub(crate) mod levels;
pub(crate) mod ranges;
pub(crate) mod row;
mod shard;
mod totals;
mod tree;

use memtrace_format::record::Record;

pub use self::facts::{Fact, Facts};
pub use self::levels::{Level, Levels};
pub use self::row::Row;
pub use self::shard::{SHARDS, Shard, shard_of};
pub use self::tree::Tree;

/// The shards and the tree, for records that come one at a time. A live summary has the same behind
/// locks.
#[derive(Debug, Default)]
pub struct Counts {
    shards: [Shard; SHARDS],
    tree: Tree,
}

impl Counts {
    /// Adds the next record.
    #[inline]
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Report(report) => {
                let shard = &mut self.shards[shard_of(report)];
                if !shard.absorbs(report) {
                    shard.pass_on(report, &mut self.tree);
                }
            }
            Record::DeviceTime(time) => self.tree.add_device_time(time),
            _ => {}
        }
    }

    /// What the records so far add up to.
    pub fn facts(&self) -> Facts {
        Facts::of(&self.tree, &self.shards)
    }
}

impl From<Facts> for Counts {
    fn from(mut facts: Facts) -> Self {
        let mut shards: [Shard; SHARDS] = Default::default();
        shards[0].levels = std::mem::take(&mut facts.levels);
        Self { shards, tree: Tree::of(facts.rows) }
    }
}
