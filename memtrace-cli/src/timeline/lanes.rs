//! When each path's calls ran.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::buckets::Calls;
use super::thinned::Thinned;

/// The paths that are followed at once.
const MAX_LANES: usize = 256;
/// To make room, this many are kept for their time, and this many for their memory.
const KEPT_LANES: usize = MAX_LANES / 4;

/// A lane for each path, known by its number.
#[derive(Debug, Default)]
pub(super) struct Lanes {
    numbers: HashMap<String, usize>,
    all: Vec<Lane>,
    /// The path of the latest record, which is often the next one's too.
    latest: usize,
}

#[derive(Debug, Default)]
pub(super) struct Lane {
    pub(super) path: String,
    pub(super) bars: Thinned<Calls>,
    /// The most memory that one call added.
    pub(super) most_bytes: u64,
}

impl Lanes {
    pub(super) fn all(&self) -> &[Lane] {
        &self.all
    }

    pub(super) fn all_mut(&mut self) -> &mut [Lane] {
        &mut self.all
    }

    /// `None` if the path is new and there is no room for it.
    #[inline]
    pub(super) fn number(&mut self, path: &str) -> Option<usize> {
        if self.all.get(self.latest).is_none_or(|latest| latest.path != path) {
            let known = self.numbers.get(path).copied();
            self.latest = known.or_else(|| self.add(path))?;
        }
        Some(self.latest)
    }

    fn add(&mut self, path: &str) -> Option<usize> {
        let number = self.all.len();
        (number < MAX_LANES).then(|| {
            self.numbers.insert(path.to_owned(), number);
            self.all.push(Lane { path: path.to_owned(), ..Lane::default() });
            number
        })
    }

    /// Drops the paths that took the least time and memory, unless they are `needed`, so that the
    /// scopes that load a model leave room for those that train it. Gives each lane's new number.
    pub(super) fn make_room(&mut self, needed: &[usize]) -> Vec<Option<usize>> {
        let time =
            |lane: &Lane| lane.bars.values().fold(0, |sum, it| it.total_ns.saturating_add(sum));
        let mut is_kept = vec![false; self.all.len()];
        for weight in [time, |lane: &Lane| lane.most_bytes] {
            let mut order = (0..self.all.len()).collect::<Vec<_>>();
            order.sort_by_cached_key(|&number| Reverse(weight(&self.all[number])));
            order.iter().take(KEPT_LANES).for_each(|&number| is_kept[number] = true);
        }
        needed.iter().take(KEPT_LANES).for_each(|&number| is_kept[number] = true);

        self.numbers.clear();
        let old = std::mem::take(&mut self.all).into_iter().zip(is_kept);
        let renumber = |(lane, is_kept): (Lane, bool)| {
            is_kept.then(|| {
                self.numbers.insert(lane.path.clone(), self.all.len());
                self.all.push(lane);
                self.all.len() - 1
            })
        };
        old.map(renumber).collect()
    }
}
