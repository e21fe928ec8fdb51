//! Which scopes and threads a verdict names.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use memtrace_format::space::SpaceId;

use super::rise::Share;
use super::verdict::StillLive;
use super::work::Work;
use crate::families::fold_where;

const MAX_NAMED: usize = 4;

/// Some owners added up.
#[derive(Clone, Copy, Default)]
struct Sum {
    grown: u64,
    live: u64,
    is_estimated: bool,
}

impl Sum {
    fn add(&mut self, share: &Share<'_>) {
        self.grown = self.grown.saturating_add(share.grown);
        self.live = self.live.saturating_add(share.live);
        self.is_estimated |= share.is_estimated();
    }
}

/// The scopes behind a verdict, the largest first. A scope stands for those inside it unless one of
/// them has most of its growth. The loop never does, since that would say nothing.
pub(super) fn named(
    shares: &[Share<'_>],
    looped_in: Option<&str>,
    work: &Work<'_>,
) -> Vec<StillLive> {
    let threads = threads(shares, work);
    let shares: Vec<_> = shares.iter().filter(|share| !share.history.path.is_empty()).collect();
    let inside_the_loop = |share: &Share<'_>| -> Vec<usize> {
        let ends = share.history.lineage.iter().map(|calls| share.history.path_of(calls).len());
        ends.filter(|&end| looped_in.is_some_and(|it| end > it.len())).collect()
    };
    let mut under = BTreeMap::<&str, Sum>::new();
    for share in &shares {
        inside_the_loop(share)
            .iter()
            .for_each(|&end| under.entry(&share.history.path[..end]).or_default().add(share));
    }
    let mut named = BTreeMap::<&str, (Sum, &Share<'_>)>::new();
    for &share in &shares {
        let (path, ends) = (&*share.history.path, inside_the_loop(share));
        let grown = |&end: &usize| under[&path[..end]].grown;
        // Down the branch for as long as this owner's side has three quarters of it.
        let most = ends.first().map_or(0, grown) / 4 * 3;
        let end = ends.iter().take_while(|end| grown(end) >= most).last();
        named
            .entry(end.map_or(path, |&end| &path[..end]))
            .or_insert((Sum::default(), share))
            .0
            .add(share);
    }
    // What is left of a branch beside the scope that has most of it is not worth naming.
    let has_one_inside: BTreeSet<_> =
        named.keys().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at])).collect();
    named.retain(|path, _| !(has_one_inside.contains(path) && under.contains_key(path)));

    // Where there are too many to name, those that differ only in a number are named together.
    let mut owners = BTreeMap::<String, (u64, StillLive)>::new();
    for (&path, &(sum, share)) in &named {
        let source = work.row(path).map(|row| (&row.file, row.line));
        let (file, line) = source
            .filter(|_| path != share.history.path)
            .unwrap_or((&share.history.file, share.history.line));
        let shown = fold_where(path, |_, _| named.len() > MAX_NAMED);
        let new = || StillLive {
            path: path.to_owned(),
            bytes: 0,
            file: file.clone(),
            line,
            estimated: false,
            thread: None,
            during: None,
            allocated_by: Vec::new(),
        };
        let (grown, owner) = owners
            .entry(shown.clone())
            .and_modify(|it| it.1.path = shown)
            .or_insert_with(|| (0, new()));
        (*grown, owner.bytes) =
            (grown.saturating_add(sum.grown), owner.bytes.saturating_add(sum.live));
        owner.estimated |= sum.is_estimated;
    }
    let mut owners: Vec<_> = owners.into_values().chain(threads).collect();
    owners.sort_by_key(|&(grown, _)| Reverse(grown));
    let least = owners.first().map_or(0, |&(grown, _)| grown / 8);
    owners.into_iter().take(MAX_NAMED).filter(|it| it.0 >= least).map(|it| it.1).collect()
}

/// The threads among the owners, each with its growth.
fn threads(shares: &[Share<'_>], work: &Work<'_>) -> Vec<(u64, StillLive)> {
    let mut sums = BTreeMap::<&str, (Sum, &SpaceId)>::new();
    for share in shares {
        if let Some(thread) = &share.history.thread {
            sums.entry(thread).or_insert((Sum::default(), &share.history.space)).0.add(share);
        }
    }
    let owner = |(thread, (sum, space)): (&str, (Sum, _))| {
        let owners = work.latest.all_holdings_of(space).flat_map(|held| &held.owners);
        let largest =
            owners.filter(|it| it.thread.as_deref() == Some(thread)).max_by_key(|it| it.bytes);
        let owner = StillLive {
            path: String::new(),
            bytes: sum.live,
            file: String::new(),
            line: 0,
            estimated: sum.is_estimated,
            thread: Some(thread.to_owned()),
            during: largest
                .filter(|it| it.bytes >= sum.live / 4 * 3)
                .and_then(|it| it.during.clone()),
            allocated_by: Vec::new(),
        };
        (sum.grown, owner)
    };
    sums.into_iter().map(owner).collect()
}
