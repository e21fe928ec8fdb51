//! Pairs up two runs' leaks, what they kept, and their deaths for want of memory.

use std::fmt::{self, Display, Formatter};

use memtrace::summary::{Leak, OutOfMemory, Overview, StillLive};

use super::change::{Judgement, Kind, Thresholds, judge};

pub struct VerdictChange<'a> {
    status: Status,
    verdict: &'a dyn Display,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    NewLeak,
    New,
    Faster,
    Larger,
    Known,
    Gone,
}

impl VerdictChange<'_> {
    pub fn fails(&self) -> bool {
        matches!(self.status, Status::NewLeak | Status::New | Status::Faster | Status::Larger)
    }
}

/// The verdicts that only the base has, then the new run's.
pub fn changes<'a>(
    base: &'a Overview,
    new: &'a Overview,
    limits: Thresholds,
) -> Vec<VerdictChange<'a>> {
    let change = |status, verdict| VerdictChange { status, verdict };
    let mut changes = Vec::new();
    let gone = rises(base).filter(|old| !rises(new).any(|leak| is_same(old, leak)));
    changes.extend(gone.map(|leak| change(Status::Gone, leak as &dyn Display)));
    for leak in &new.leaks {
        let status =
            match rises(base).filter(|old| is_same(old, leak)).map(|old| rate(old, leak)).max() {
                None => Status::NewLeak,
                Some(old_rate) if is_faster(old_rate, leak, limits) => Status::Faster,
                Some(_) => Status::Known,
            };
        changes.push(change(status, leak));
    }
    for kept in &new.kept {
        let status = match rises(base).filter(|old| is_same(old, kept)).map(growth).max() {
            None => Status::New,
            Some(old) if has_grown(old, kept, limits) => Status::Larger,
            Some(_) => Status::Known,
        };
        changes.push(change(status, kept));
    }
    for death in deaths(new) {
        let is_known = deaths(base).any(|old| old.resource == death.resource);
        changes.push(change(if is_known { Status::Known } else { Status::New }, death));
    }
    changes
}

/// A run that ends a little earlier or later can turn one word into the other.
fn rises(overview: &Overview) -> impl Iterator<Item = &Leak> {
    overview.leaks.iter().chain(&overview.kept)
}

fn growth(leak: &Leak) -> u64 {
    leak.to_bytes.saturating_sub(leak.from_bytes)
}

fn has_grown(old_bytes: u64, kept: &Leak, limits: Thresholds) -> bool {
    let kind = if kept.estimated { Kind::Estimated } else { Kind::Shared };
    judge(old_bytes.into(), growth(kept).into(), kind, limits.memory) == Judgement::Regressed
}

/// The rate of `leak`, in the unit that `like` is counted in.
fn rate(leak: &Leak, like: &Leak) -> u64 {
    if like.calls > 0 { leak.bytes_per_call } else { leak.bytes_per_second }
}

fn deaths(overview: &Overview) -> impl Iterator<Item = &OutOfMemory> {
    overview.out_of_memory.iter().filter(|refusal| !refusal.recovered)
}

/// A leak in the same loop is another if it is other scopes that allocate.
fn is_same(old: &Leak, new: &Leak) -> bool {
    let is_shared = |new: &StillLive| old.still_live.iter().any(|old| old.label() == new.label());
    (old.resource, &old.path) == (new.resource, &new.path)
        && (old.still_live.is_empty()
            || new.still_live.is_empty()
            || new.still_live.iter().any(is_shared))
}

/// Too little to tell in one call may be plenty over all of them.
fn is_faster(old_rate: u64, leak: &Leak, limits: Thresholds) -> bool {
    let one = if leak.estimated || leak.calls == 0 { Kind::Estimated } else { Kind::OwnHeap };
    let all = if leak.calls > 0 { leak.calls } else { leak.lasted_ns / 1_000_000_000 };
    [(1, one), (all, Kind::Sampled)].into_iter().any(|(count, kind)| {
        let [old, new] = [old_rate, rate(leak, leak)].map(|rate| rate.saturating_mul(count));
        judge(old.into(), new.into(), kind, limits.memory) == Judgement::Regressed
    })
}

impl Display for VerdictChange<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            Status::NewLeak => "FAIL, new leak",
            Status::New => "FAIL, not in base",
            Status::Faster => "FAIL, faster than in base",
            Status::Larger => "FAIL, more than in base",
            Status::Known => "already in base",
            Status::Gone => "only in base",
        };
        write!(f, "{status}: {}", self.verdict.to_string().trim_end())
    }
}
