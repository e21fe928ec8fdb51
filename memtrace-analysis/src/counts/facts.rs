//! What a run's calls add up to. A checkpoint holds just this.

use memtrace_format::space::SpaceId;
use serde::Serialize;

use super::levels::{Level, Levels};
use super::row::{OVERFLOW, Row};
use super::shard::Shard;
use super::tree::{MAX_ROWS, Tree};
use crate::families::Families;

/// Sums, maxima and series. Nothing in them is a judgement.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// One for each path.
    pub rows: Vec<Row>,
    /// What the calls saw of each space.
    pub levels: Levels,
    pub(crate) families: Families,
}

/// One line of a checkpoint.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Fact {
    /// Some calls with one path. A reader adds up those that have the same.
    Scope(Box<Row>),
    /// What all calls saw of one space.
    Space(SpaceId, Level),
}

impl Facts {
    /// A copy of the tree's rows, with what the `shards` have yet to pass on.
    pub fn of<'a>(tree: &Tree, shards: impl IntoIterator<Item = &'a Shard>) -> Self {
        let mut facts = Self {
            rows: tree.rows.clone(),
            levels: Levels::default(),
            families: tree.families.of_many(),
        };
        for shard in shards {
            facts.levels.merge(&shard.levels);
            shard
                .batches
                .iter()
                .for_each(|batch| facts.rows[batch.row].totals.merge(&batch.totals));
        }
        facts
    }

    /// Each line of their checkpoint.
    pub fn into_lines(self) -> impl Iterator<Item = Fact> {
        let levels = self.levels.0.into_vec().into_iter().map(|(space, it)| Fact::Space(space, it));
        self.rows.into_iter().map(|row| Fact::Scope(Box::new(row))).chain(levels)
    }

    /// Adds a line of a checkpoint. False if no run could have left it, as all the code here assumes.
    #[must_use]
    pub fn add(&mut self, fact: Fact) -> bool {
        match fact {
            Fact::Scope(row) if !row.is_sound() => false,
            Fact::Scope(row) => {
                if let Some(known) = self.rows.iter_mut().find(|known| known.path == row.path) {
                    known.totals.merge(&row.totals);
                    return known.is_sound();
                }
                self.rows.push(*row);
                self.rows.len() <= MAX_ROWS + 1
            }
            Fact::Space(space, level) => self.levels.merge_one(&space, &level),
        }
    }

    pub(crate) fn overflow(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.path == OVERFLOW)
    }
}
