//! Generated training jobs and servers, with caches, queues, epochs and perhaps a leak.

mod memory;
mod plan;
mod program;

use memtrace::summary::{Cause, Leak, Overview, Resource};

pub use self::memory::Memory;
pub use self::plan::Plan;
use self::plan::{Afterwards, Site};
pub use self::program::run;

/// A load, and results that an evaluation gathers, are rightly `KEPT`.
fn is_meant(kept: &Leak) -> bool {
    kept.path.ends_with("weights") || kept.path.ends_with("predict")
}

/// A healthy run must get no other verdict. A leak must get one, which says where it is allocated,
/// and is `LEAK` if nothing followed it.
pub fn is_right(plan: &Plan, overview: &Overview) -> bool {
    let verdicts: Vec<_> =
        overview.kept.iter().filter(|kept| !is_meant(kept)).chain(&overview.leaks).collect();
    let (Some(leak), [verdict]) = (plan.leak, &verdicts[..]) else {
        return plan.leak.is_none() && verdicts.is_empty();
    };
    if matches!(plan.afterwards, Afterwards::Nothing) && !plan.has_main && overview.leaks.is_empty()
    {
        return false;
    }
    let scope = match (leak.site, plan.memory) {
        (Site::Native, _) => return verdict.cause == Cause::NativeCode,
        (_, Memory::Probe) => return verdict.resource == Resource::Vram,
        (Site::Step, _) => "step",
        (Site::Layer, _) => "layer",
        (Site::Metrics, _) => "metrics",
        (Site::Fetch, _) => "fetch",
        (Site::Loop, _) if plan.epochs.is_some() => "epoch",
        (Site::Loop, _) if plan.has_main => "main",
        (Site::Loop, _) => return verdict.cause == Cause::OutsideScopes,
    };
    let is_the_scope = |path: &str| path.rsplit('/').next().is_some_and(|it| it.starts_with(scope));
    (verdict.resource == Resource::Heap) == (plan.memory == Memory::Heap)
        && !verdict.still_live.is_empty()
        && verdict.still_live.iter().all(|owner| is_the_scope(&owner.path))
}
