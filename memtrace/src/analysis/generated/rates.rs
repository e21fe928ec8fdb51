//! How often the verdicts on generated runs are right.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use super::plan::{Plan, Site};
use super::process::{Memory, Process};
use super::program;
use super::random::Random;
use crate::analysis::run::Analysis;
use crate::analysis::verdict::{Cause, Leak};
use crate::model::record::Record;
use crate::model::report::Report;
use crate::model::resource::Resource;

const WITH_OWNERS: &[Memory] = &[Memory::Heap, Memory::Heap, Memory::Device];

fn verdicts(plan: Plan, random: Random) -> Vec<Leak> {
    let mut analysis = Analysis::default();
    let mut deliver = |report: &Report| analysis.add(Record::Report(report));
    program::run(plan, Process::new(random, plan.memory, &mut deliver));
    analysis.overview().leaks
}

/// A healthy run must get no verdict, and a leak one that says where it is allocated.
fn is_right(plan: &Plan, verdicts: &[Leak]) -> bool {
    let (Some(leak), [verdict]) = (plan.leak, verdicts) else {
        return plan.leak.is_none() && verdicts.is_empty();
    };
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

/// The runs that were judged wrongly, each with its plan and its verdicts.
struct Wrong(Vec<String>);

impl Wrong {
    fn among(
        seeds: Range<u64>,
        memories: &[Memory],
        draw: fn(&mut Random, Memory) -> Plan,
    ) -> Self {
        let wrong = seeds.filter_map(|seed| {
            let mut random = Random::new(seed);
            let memory = random.pick(memories);
            let plan = draw(&mut random, memory);
            let verdicts = verdicts(plan, random);
            let texts = verdicts.iter().map(|leak| format!("\n{leak}"));
            (!is_right(&plan, &verdicts))
                .then(|| format!("seed {seed}: {plan:?}{}", texts.collect::<Vec<_>>().concat()))
        });
        Self(wrong.collect())
    }
}

impl Display for Wrong {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

#[test]
fn some_healthy_runs_get_no_verdict() {
    let wrong = Wrong::among(0..60, WITH_OWNERS, Plan::healthy);
    assert!(wrong.0.is_empty(), "{wrong}");
}

#[test]
fn some_leaks_get_one_verdict_with_the_right_scope() {
    let wrong = Wrong::among(1000..1060, WITH_OWNERS, Plan::leaking);
    assert!(wrong.0.len() <= 1, "{wrong}");
}

/// Prints the wrong runs of a thousand healthy and a thousand leaking ones, and gives their counts.
fn a_thousand_of_each(memories: &[Memory]) -> [usize; 2] {
    // The rules were worked out on lower seeds, which would flatter them.
    let first: u64 = std::env::var("FIRST_SEED").map_or(40_000, |seed| seed.parse().unwrap());
    let healthy = Wrong::among(first..first + 1000, memories, Plan::healthy);
    let leaking = Wrong::among(first + 1000..first + 2000, memories, Plan::leaking);
    println!("healthy:\n{healthy}\n\nleaking:\n{leaking}\n");
    let counts = [healthy.0.len(), leaking.0.len()];
    println!("wrong of 1000 healthy and 1000 leaking runs on {memories:?}: {counts:?}");
    counts
}

#[test]
#[ignore = "takes minutes unless optimised: see docs/verdicts.md"]
fn a_thousand_runs_with_owners() {
    let [healthy, leaking] = a_thousand_of_each(WITH_OWNERS);
    assert!(healthy == 0 && leaking <= 20);
}

#[test]
#[ignore = "takes minutes unless optimised: see docs/verdicts.md"]
fn a_thousand_runs_with_a_total_alone() {
    let [healthy, leaking] = a_thousand_of_each(&[Memory::Probe]);
    assert!(healthy <= 52 && leaking <= 279);
}
