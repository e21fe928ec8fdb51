//! Pairs up two runs' leaks and deaths for want of memory.

use std::fmt::{self, Display, Formatter};

use memtrace::summary::{Leak, OutOfMemory, Overview};

use super::change::{Judgement, Kind, Thresholds, judge};

pub struct VerdictChange<'a> {
    status: Status,
    verdict: &'a dyn Display,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    NewLeak,
    NewDeath,
    Faster,
    Known,
    Gone,
}

impl VerdictChange<'_> {
    pub fn fails(&self) -> bool {
        matches!(self.status, Status::NewLeak | Status::NewDeath | Status::Faster)
    }
}

/// The verdicts that only the base has, then the new run's.
pub fn changes<'a>(
    base: &'a Overview,
    new: &'a Overview,
    limits: Thresholds,
) -> Vec<VerdictChange<'a>> {
    let change = |status, verdict| VerdictChange { status, verdict };
    let gone = base.leaks.iter().filter(|old| !new.leaks.iter().any(|leak| is_same(old, leak)));
    let mut changes: Vec<_> = gone.map(|leak| change(Status::Gone, leak as &dyn Display)).collect();
    for leak in &new.leaks {
        let old = base.leaks.iter().filter(|old| is_same(old, leak));
        let status = match old.map(|old| old.bytes_per_call).max() {
            None => Status::NewLeak,
            Some(old_rate) if is_faster(old_rate, leak, limits) => Status::Faster,
            Some(_) => Status::Known,
        };
        changes.push(change(status, leak));
    }
    for death in deaths(new) {
        let is_known = deaths(base).any(|old| old.resource == death.resource);
        changes.push(change(if is_known { Status::Known } else { Status::NewDeath }, death));
    }
    changes
}

fn deaths(overview: &Overview) -> impl Iterator<Item = &OutOfMemory> {
    overview.out_of_memory.iter().filter(|refusal| !refusal.recovered)
}

/// A leak in the same loop is another if it is other scopes that allocate.
fn is_same(old: &Leak, new: &Leak) -> bool {
    let is_shared = |path: &String| old.still_live.iter().any(|owner| owner.path == *path);
    (old.resource, &old.path) == (new.resource, &new.path)
        && (old.still_live.is_empty()
            || new.still_live.is_empty()
            || new.still_live.iter().map(|owner| &owner.path).any(is_shared))
}

/// Too little to tell in one call may be plenty over all of them.
fn is_faster(old_rate: u64, leak: &Leak, limits: Thresholds) -> bool {
    [(1, Kind::OwnHeap), (leak.calls, Kind::Sampled)].into_iter().any(|(calls, kind)| {
        let [old, new] = [old_rate, leak.bytes_per_call].map(|rate| rate.saturating_mul(calls));
        judge(old.into(), new.into(), kind, limits.memory) == Judgement::Regressed
    })
}

impl Display for VerdictChange<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            Status::NewLeak => "FAIL, new leak",
            Status::NewDeath => "FAIL, not in base",
            Status::Faster => "FAIL, faster than in base",
            Status::Known => "already in base",
            Status::Gone => "only in base",
        };
        write!(f, "{status}: {}", self.verdict.to_string().trim_end())
    }
}
