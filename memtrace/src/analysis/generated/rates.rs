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

#[test]
#[ignore = "takes minutes unless optimised: see docs/leaks.md"]
fn a_thousand_runs_of_each_kind() {
    let first: u64 = std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let [healthy, leaking] = [first..first + 1000, first + 1000..first + 2000];
    let kinds = [
        ("healthy, with owners", Wrong::among(healthy.clone(), WITH_OWNERS, Plan::healthy)),
        ("leaking, with owners", Wrong::among(leaking.clone(), WITH_OWNERS, Plan::leaking)),
        ("healthy, with a total alone", Wrong::among(healthy, &[Memory::Probe], Plan::healthy)),
        ("leaking, with a total alone", Wrong::among(leaking, &[Memory::Probe], Plan::leaking)),
    ];
    kinds.iter().for_each(|(kind, wrong)| println!("{kind}:\n{wrong}\n"));
    kinds.iter().for_each(|(kind, wrong)| println!("{kind}: {} of 1000 wrong", wrong.0.len()));
    assert!(kinds[0].1.0.is_empty() && kinds[1].1.0.len() <= 10);
}
