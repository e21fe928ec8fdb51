//! Which scopes a verdict names.

use std::cmp::Reverse;

use super::growth::Growth;
use super::holding::Manner;
use super::pile::{MIN_BYTES, Pile};
use super::row::{Row, contains};
use super::verdict::StillLive;
use crate::model::resource::Resource;

const MAX_NAMED: usize = 4;

/// The scopes behind `piles`, the largest first. A scope stands for those inside it unless one of
/// them has most of its growth. The `lap` never does, since that would say nothing.
pub(super) fn of_piles(piles: &[Pile<'_>], lap: &Row, rows: &[Row]) -> Vec<StillLive> {
    let under = |path: &str| {
        let is_under = |pile: &&Pile<'_>| pile.owner().is_some_and(|owner| contains(path, owner));
        piles.iter().filter(is_under).fold(0_u64, |sum, it| sum.saturating_add(it.growth.bytes()))
    };
    let mut named: Vec<&str> = Vec::new();
    for owner in piles.iter().filter_map(Pile::owner) {
        let ends = owner.match_indices('/').map(|(at, _)| at).chain([owner.len()]);
        let inside_the_lap = |path: &&str| !contains(path, &lap.path);
        let Some(branch) = ends.clone().map(|end| &owner[..end]).find(inside_the_lap) else {
            named.push(owner);
            continue;
        };
        let most = under(branch) / 4 * 3;
        let paths = ends.rev().map(|end| &owner[..end]).filter(|it| it.len() >= branch.len());
        let is_a_scope = |path: &&str| *path == owner || rows.iter().any(|row| row.path == *path);
        named.extend(paths.filter(is_a_scope).find(|path| under(path) >= most));
    }
    named.sort_unstable();
    named.dedup();

    let share = |path: &str| {
        let is_its = |pile: &&Pile<'_>| {
            let stands_for_more = !contains(path, &lap.path);
            pile.owner().is_some_and(|it| it == path || (stands_for_more && contains(path, it)))
        };
        piles.iter().filter(is_its).copied().collect::<Vec<_>>()
    };
    let is_explained = |outer: &str| {
        !contains(outer, &lap.path) && named.iter().any(|it| *it != outer && contains(outer, it))
    };
    let mut shares: Vec<_> = (named.iter().filter(|path| !is_explained(path)))
        .map(|&path| (path, share(path)))
        .map(|(path, piles)| (grown(&piles), path, piles))
        .collect();
    shares.sort_by_key(|&(bytes, ..)| Reverse(bytes));
    let least = shares.first().map_or(0, |&(bytes, ..)| bytes / 8);
    (shares.iter().take(MAX_NAMED).filter(|&&(bytes, ..)| bytes >= least))
        .map(|(_, path, piles)| still_live(path, piles, lap, rows))
        .collect()
}

pub(super) fn grown(piles: &[Pile<'_>]) -> u64 {
    piles.iter().fold(0, |sum, pile| sum.saturating_add(pile.growth.bytes()))
}

fn still_live(path: &str, piles: &[Pile<'_>], lap: &Row, rows: &[Row]) -> StillLive {
    let row = rows.iter().find(|row| row.path == path);
    // A series ends at the last call's entry, and that call has added its share since.
    let at_exit = |wanted: fn(Option<Manner>) -> bool| {
        let piles = piles.iter().filter(|pile| wanted(pile.source.manner()));
        piles.map(|it| it.growth.floor() as f64 + it.growth.per_call).sum::<f64>().round() as u64
    };
    let (small, large) =
        (at_exit(|it| it == Some(Manner::Small)), at_exit(|it| it != Some(Manner::Small)));
    // The row has the exact figure, unless that has other scopes' or the call's own results in it.
    let on_heap = piles.iter().all(|pile| pile.floor.resource == Resource::Heap);
    let exact = row.filter(|_| on_heap).and_then(|row| row.totals.heap_live());
    let is_whole = |exact: &u64| {
        exact.abs_diff(large) <= large / 8 && (!contains(path, &lap.path) || piles.len() == 1)
    };
    StillLive {
        path: path.to_owned(),
        bytes: exact.filter(is_whole).unwrap_or(large).saturating_add(small),
        file: row.map(|row| row.file.clone()).unwrap_or_default(),
        line: row.map_or(0, |row| row.line),
        estimated: piles.iter().any(Pile::is_estimated),
    }
}

/// The owners of a rise of the heap, from reports that have only `heap_live_bytes`: the innermost
/// paths that account for a good part of it.
pub(super) fn of_live_bytes(heap: &Growth, rows: &[Row]) -> Vec<StillLive> {
    let growing: Vec<_> = (rows.iter())
        .filter_map(|row| Some((row, row.floors.live.growth(MIN_BYTES / 4)?)))
        .filter(|(_, growth)| growth.overlaps(heap) && growth.bytes() >= heap.bytes() / 5)
        .collect();
    let is_explained = |(outer, growth): &&(&Row, Growth)| {
        let most = growth.bytes() / 4 * 3;
        growing.iter().any(|(inner, its)| outer.encloses(inner) && its.bytes() >= most)
    };
    let named: Vec<_> = growing.iter().filter(|path| !is_explained(path)).collect();
    let mut owners: Vec<_> = (named.iter())
        .filter(|(row, _)| !named.iter().any(|(outer, _)| outer.encloses(row)))
        .map(|(row, growth)| StillLive {
            path: row.path.clone(),
            bytes: growth.to,
            file: row.file.clone(),
            line: row.line,
            estimated: false,
        })
        .collect();
    owners.sort_by_key(|owner| Reverse(owner.bytes));
    owners
}
