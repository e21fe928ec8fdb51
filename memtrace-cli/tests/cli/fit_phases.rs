//! `memtrace fit` on steps whose phases overtake each other.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;
use test_support::{GIB, MIB, seeded};

use crate::fit_sweeps::{answer, by_batch, fit, linear};
use crate::support::{Story, assert_contains, card, device, refusal};

type Term = fn(f64, f64) -> f64;

#[test]
fn a_phase_that_sets_no_recorded_peak_sets_the_limit() {
    let mut story = Story::new();
    for batch in [16, 32, 64, 128, 192, 256, 384, 512] {
        story.enter("step").enter("attention").spike(256 * batch * batch).leave();
        story.enter("optimizer").spike(400 * MIB + 10_000 * batch).leave();
        story.leave_with(&json!({ "fields": { "batch": batch } }));
    }
    let answer = answer(&mut story, "--limit 8GiB");
    assert_eq!(json!([answer["largest"], answer["phase"]]), json!([5792, "step/attention"]));
    assert_contains(&fit(&mut story, "--limit 8GiB").stdout, "set by: step/attention");
}

#[test]
fn a_phase_is_seen_to_grow_below_one_that_never_does() {
    let mut story = Story::new();
    for batch in [16, 32, 64, 128, 192, 256, 384, 512] {
        // Padding keeps it off its formula by a few bytes.
        let attention = 256 * batch * batch + batch % 7;
        story.enter("step").enter("attention").spike(attention).leave();
        story.enter("optimizer").spike(400 * MIB).leave();
        story.leave_with(&json!({ "fields": { "batch": batch } }));
    }
    let answer = answer(&mut story, "--limit 8GiB");
    assert_eq!(json!([answer["largest"], answer["phase"]]), json!([5792, "step/attention"]));
}

#[test]
fn the_card_sets_the_limit_though_the_heap_grows_more_in_the_sweep() {
    let mut story = Story::new();
    let on_the_card = |bytes| device(GIB + bytes, 16 * GIB, true);
    for batch in [16, 32, 64, 128, 192, 256, 384, 512] {
        story.enter("step").spike(100_000 * batch);
        story.enter("attention").leave_with(&on_the_card(256 * batch * batch));
        story.enter("optimizer").leave_with(&on_the_card(400 * MIB));
        let mut keys = on_the_card(400 * MIB);
        keys["fields"] = json!({ "batch": batch });
        story.leave_with(&keys);
    }
    let answer = answer(&mut story, "");
    assert_eq!(json!([answer["device"], answer["phase"]]), json!(["cuda:0", "step/attention"]));
    assert_eq!(answer["largest"], (15 * GIB / 256).isqrt());
}

#[test]
fn a_lower_bound_of_the_resident_set_is_not_taken_for_its_growth() {
    let mut story = Story::new();
    for batch in [16, 32, 64, 128, 192, 256, 384, 512] {
        // Once a call no longer raises the kernel's mark, only its edges are known.
        let (is_exact, edge) = (batch < 384, 20 * MIB);
        story.enter("step").spike(100_000 * batch).leave_with(&json!({
            "fields": { "batch": batch },
            "rss_peak_bytes": if is_exact { 400 * MIB + batch } else { edge },
            "rss_peak_exact": is_exact,
            "rss_bytes": edge,
        }));
    }
    assert_eq!(answer(&mut story, "")["resource"], "heap");
}

#[test]
fn an_answer_that_a_recorded_refusal_contradicts_is_not_given() {
    let mut story = by_batch([1, 2, 4, 8], linear);
    let mut held = card(&[("step", 200 * MIB)], &json!({}));
    held["resource"] = json!("heap");
    held["device"].take();
    story.enter("step").line(&refusal(8_500_000, true, &held)).leave();
    fit(&mut story, "").assert_error("but batch=24 was refused");
}

/// The terms of a phase's peak: a constant, linear ones and square ones.
const TERMS: [fn(f64, f64) -> f64; 6] = [
    |_, _| 1.0,
    |batch, _| batch,
    |batch, _| batch * batch,
    |_, context| context,
    |batch, context| batch * context,
    |batch, context| batch * context * context,
];
const LIMIT: f64 = (16 * GIB) as f64;
const CONTEXT: f64 = 1024.0;

/// A step whose limit is near `scale`. Each phase has a share of the limit for each of its terms.
#[derive(Debug)]
struct Step {
    scale: f64,
    phases: Vec<[Option<f64>; 6]>,
    has_context: bool,
}

impl Step {
    fn peak(&self, phase: usize, batch: u64, context: f64) -> u64 {
        let terms = TERMS.iter().zip(self.phases[phase]).take(if self.has_context { 6 } else { 3 });
        let bytes = |(term, share): (&Term, Option<f64>)| {
            share.unwrap_or(0.0) * LIMIT * term(batch as f64, context) / term(self.scale, CONTEXT)
        };
        terms.map(bytes).sum::<f64>() as u64
    }

    /// `None` if it does not grow.
    fn largest(&self) -> Option<u64> {
        let fits = |batch| {
            (0..self.phases.len()).all(|it| MIB + self.peak(it, batch, CONTEXT) <= LIMIT as u64)
        };
        (1..1_000_000).find(|&batch| !fits(batch + 1)).filter(|&largest| largest >= 100)
    }

    /// What `fit` gives from sizes up to an eighth of the truth, unless it refuses.
    fn answer(&self, truth: u64) -> Option<u64> {
        let mut story = Story::new();
        let contexts: &[f64] =
            if self.has_context { &[64.0, 128.0, 256.0, 512.0] } else { &[CONTEXT] };
        for (batch, &context) in
            (1..=8).flat_map(|it| contexts.iter().map(move |context| (truth * it / 64, context)))
        {
            story.enter("step");
            for (phase, name) in ["a", "b", "c", "d"].iter().enumerate().take(self.phases.len()) {
                story.enter(name).spike(self.peak(phase, batch, context)).leave();
            }
            story.leave_with(&json!({ "fields": { "batch": batch, "context": context } }));
        }
        let ran = fit(&mut story, "--json --limit 16GiB --at context=1024");
        (ran.code == 0).then(|| ran.json()["largest"].as_u64().unwrap())
    }
}

/// `FIT_STEPS=1000 cargo test -p memtrace-cli generated -- --nocapture` gives the rates for more.
#[test]
fn generated_steps_get_their_limit_or_a_little_less() {
    let count = std::env::var("FIT_STEPS").map_or(100, |count| count.parse().unwrap());
    let phase = prop::array::uniform6(prop::option::weighted(0.5, 0.01..0.4));
    let steps = (300.0..20_000.0, prop::collection::vec(phase, 1..=4), any::<bool>())
        .prop_map(|(scale, phases, has_context)| Step { scale, phases, has_context });
    let mut runner = TestRunner::new(seeded(count));
    let steps = std::iter::repeat_with(|| steps.new_tree(&mut runner).unwrap().current());

    let (mut refused, mut wrong) = (0, Vec::new());
    for (truth, step) in steps.filter_map(|step| Some((step.largest()?, step))).take(count as usize)
    {
        match step.answer(truth) {
            None => refused += 1,
            Some(answer) if (truth - truth * 3 / 100..=truth).contains(&answer) => {}
            Some(answer) => wrong.push(format!("{answer} for {truth}: {step:?}")),
        }
    }
    println!("of {count}: {} wrong, {refused} refused", wrong.len());
    assert!(
        wrong.len() <= count as usize / 100 && refused <= count / 20,
        "{refused} refused; {wrong:#?}"
    );
}
