//! The answers of `memtrace fit`.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use test_support::{GIB, MIB, seeded};

use crate::fit_sweeps::{H200_SWEEP, answer, by_batch, fit, linear, step};
use crate::support::{Folder, HOSTILE, Story, assert_contains, device, pluck};

#[track_caller]
fn assert_just_under(answer: &Value, truth: u64) {
    let largest = answer["largest"].as_u64().unwrap();
    assert!(largest <= truth && largest * 100 >= truth * 97, "the truth is {truth}: {answer:#}");
}

#[test]
fn on_a_real_card_it_is_within_3_percent_of_both_true_limits_and_never_above() {
    let folder = Folder::with(H200_SWEEP);
    for (options, truth) in [("batch --at context=1024", 25), ("context --at batch=8", 1972)] {
        let command = format!("fit run.jsonl --json --scope run/train_step --by {options}");
        let answer = folder.run(&command).quiet().json();
        assert_just_under(&answer, truth);
        assert_eq!([&answer["resource"], &answer["device"]], ["vram", "cuda:0"]);
        assert_eq!(
            [&answer["limit_bytes"], &answer["outside_bytes"]],
            [150_109_880_320_u64, 724_369_408]
        );
        assert_contains(answer["formula"].as_str().unwrap(), "context²");
    }
}

#[test]
fn noisy_sweeps_of_every_shape_are_within_3_percent_and_never_above() {
    let shapes: [fn(u64, u64) -> u64; 5] = [
        |batch, context| batch * context * 64,
        |batch, context| batch * 9000 + context * 30,
        |batch, context| batch * context * (40 + context / 16),
        |batch, context| batch * context * 16 + context * context / 8,
        |batch, context| batch * batch * 40 + batch * context * 8,
    ];
    let noise = prop::collection::vec(0..1000_u64, 40);
    let cases = (0..shapes.len(), 0..GIB, 256..2048_u64, 128..256_u64, noise);
    let outcome =
        TestRunner::new(seeded(40)).run(&cases, |(shape, base, context, truth, noise)| {
            let peak = |batch, context| base + shapes[shape](batch, context) * 1024;
            let most_noise = (peak(64, 1024) - base) / 2000;
            let mut story = Story::new();
            for (call, noise) in (0..).zip(noise) {
                let (batch, context) = (8 + call % 8 * 8, 64 << (call / 8));
                let fields = json!({ "step": call, "batch": batch, "context": context });
                step(&mut story, &fields, peak(batch, context) + most_noise * noise / 1000);
            }

            let limit = MIB + peak(truth, context) + most_noise;
            assert_just_under(
                &answer(&mut story, &format!("--at context={context} --limit {limit}B")),
                truth,
            );
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn exact_peaks_give_the_exact_answer_and_only_the_terms_that_they_need() {
    let straight = answer(&mut by_batch([1, 2, 4, 8], linear), "--limit 991MiB");
    assert_eq!(straight["largest"], 99);
    assert_eq!(straight["formula"], "1.00 MiB + 10.0 MiB × batch");
    let curved = answer(&mut by_batch(1..=6, |batch| batch * batch * MIB), "--limit 900MiB");
    assert_eq!(curved["largest"], 29);
    assert_eq!(curved["formula"], "1.00 MiB + 1.00 MiB × batch²");
}

#[test]
fn the_recorded_limit_counts_what_lies_beside_the_heap() {
    // 8 GiB, of which the resident set takes 39 MiB beside the heap, and 2% stays free.
    assert_eq!(answer(&mut by_batch(1..=8, linear), "")["largest"], (8192 - 164 - 39 - 1) / 10);
    assert_eq!(
        answer(&mut by_batch(1..=8, linear), "--limit 50%")["largest"],
        (4096 - 82 - 39 - 1) / 10
    );

    let holdings = json!({
        "resource": "heap", "bytes": MIB, "owners": [], "beside": { "other_bytes": 100 * MIB },
        "limit": { "bytes": GIB, "kind": "address_space" },
    });
    let mut story = by_batch(1..=8, linear);
    story.line(&json!({ "type": "sample", "at_ns": 1, "holdings": [holdings] }));
    assert_eq!(answer(&mut story, "")["largest"], (1024 - 21 - 100 - 1) / 10);
}

#[test]
fn warm_up_does_not_mislead_it() {
    for (warm_up, batches) in [(vec![GIB], 2..=6), (vec![0], 2..=6), (vec![GIB, 0, GIB / 2], 1..=4)]
    {
        let mut story = Story::new();
        for &bytes in &warm_up {
            step(&mut story, &json!({ "batch": 1 }), bytes);
        }
        batches.for_each(|batch| step(&mut story, &json!({ "batch": batch }), linear(batch)));
        let answer = answer(&mut story, "--limit 1000MiB");
        assert_eq!(answer["largest"], 99);
        assert_eq!(answer["notes"].to_string().contains("1014 MiB more"), warm_up[0] == GIB);
    }
}

#[test]
fn a_field_may_be_on_any_call_around_the_scope() {
    let mut story = Story::new();
    for batch in 1..=5 {
        story.enter("trial").enter("epoch");
        (0..3).for_each(|call| step(&mut story, &json!({ "parity": call % 2 }), linear(batch)));
        story.leave().leave_with(&json!({ "fields": { "batch": batch } }));
    }
    let command = "fit - --json --scope trial/epoch/step --by batch --limit 1000MiB";
    assert_eq!(Folder::new().pipe(command, story.ended().as_bytes()).quiet().json()["largest"], 99);
}

#[test]
fn a_process_for_each_value_makes_one_sweep() {
    let folder = Folder::new();
    for batch in 1..=4 {
        folder.write(&batch.to_string(), by_batch([batch], linear).ended());
    }
    let ran = folder.run("fit 1 2 3 4 --json --scope step --by batch --limit 1000MiB");
    assert_eq!(ran.quiet().json()["largest"], 99);
}

#[test]
fn a_field_with_few_values_selects_calls_or_is_ignored() {
    let mut story = Story::new();
    for (dtype, factor) in [("f32", 2), ("f16", 1)] {
        for batch in 1..=5 {
            step(&mut story, &json!({ "batch": batch, "dtype": dtype }), factor * linear(batch));
        }
    }
    let folder = Folder::with(story.ended());
    for (option, largest) in
        [("--at dtype=f16", 99), ("--at dtype=f32", 49), ("--ignore dtype", 49)]
    {
        let command =
            format!("fit run.jsonl --json --scope step --by batch --limit 1000MiB {option}");
        assert_eq!(folder.run(&command).quiet().json()["largest"], largest, "{option}");
    }
}

#[test]
fn owners_are_ranked_by_growth_and_layers_that_keep_their_memory_add_up() {
    let mut story = Story::new();
    for batch in 1..=6 {
        story.enter("step").enter("optimizer").spike(MIB).leave();
        story.enter(HOSTILE).spike(2 * batch * MIB).leave();
        (0..3).for_each(|_| _ = story.enter("layer").keep(batch * MIB).leave());
        story.heap = MIB;
        story.leave_with(&json!({ "fields": { "batch": batch } }));
    }
    let folder = Folder::with(story.ended());
    let command = "fit run.jsonl --scope step --by batch --limit 31MiB";
    let owners = folder.run(&format!("{command} --json")).quiet().json()["owners"].take();
    assert_eq!(pluck(&owners, "path"), json!(["step/layer", format!("step/{HOSTILE}")]));
    assert_eq!(pluck(&owners, "growth_bytes"), json!([3 * MIB, 2 * MIB]));

    let ran = folder.run(command).quiet();
    ran.assert_line("FITS batch=10: step peaks at ≈31.0 MiB of heap");
    ran.assert_line("step/layer ≈30.0 MiB +3.00 MiB 3.00 MiB × batch");
    assert!(!ran.stdout.contains('\u{1b}'));
}

#[test]
fn the_memory_that_grows_most_is_chosen_unless_another_is_named() {
    let story = |device_share: u64| {
        let mut story = Story::new();
        for batch in 1..=6 {
            let mut keys = device(GIB + batch * device_share, 4 * GIB, true);
            keys["fields"] = json!({ "batch": batch });
            keys["rss_peak_bytes"] = json!(40 * MIB + batch * 100 * MIB);
            keys["rss_peak_exact"] = json!(true);
            story.enter("step").spike(linear(batch)).leave_with(&keys);
        }
        story
    };
    for (device_share, options, resource, largest) in [
        (64 * MIB, "", "vram", 48),
        (MIB, "", "rss", 81),
        (MIB, "--device cuda:0", "vram", 3072),
        (64 * MIB, "--resource heap --limit 1000MiB", "heap", 99),
    ] {
        let answer = answer(&mut story(device_share), options);
        assert_eq!((&answer["resource"], &answer["largest"]), (&json!(resource), &json!(largest)));
    }
}

#[test]
fn the_resident_set_is_taken_to_grow_as_fast_as_the_heap_beyond_the_sweep() {
    let mut story = Story::new();
    for batch in 1..=10 {
        let keys = json!({
            "fields": { "batch": batch }, "rss_peak_exact": true,
            "rss_peak_bytes": 40 * MIB + linear(batch) / 100 * 95,
        });
        story.enter("step").spike(linear(batch)).leave_with(&keys);
    }
    // 135 MiB at the end of the sweep, and 10 MiB for each one more.
    assert_just_under(&answer(&mut story, "--resource rss --limit 1035MiB"), 100);
}

#[test]
fn a_call_that_panicked_is_left_out_and_the_answer_says_so() {
    let mut story = by_batch(1..=5, linear);
    story.enter("step").leave_with(&json!({ "outcome": "panicked", "fields": { "batch": 500 } }));
    let ran = fit(&mut story, "--limit 1000MiB").quiet();
    assert_contains(&ran.stdout, "FITS batch=99:");
    assert_contains(&ran.stdout, "note: left out: 1 call that ended early");
    assert_contains(&ran.stdout, "note: batch=99 is 20 times the largest recorded");
}

#[test]
fn a_field_with_fractions_gets_an_answer_with_fractions() {
    let mut story = Story::new();
    (1..=6).for_each(|n| step(&mut story, &json!({ "batch": n as f64 / 4.0 }), n * 3 * MIB));
    assert_eq!(answer(&mut story, "--limit 41MiB")["largest"], 3.333);
}

#[test]
fn settings_beyond_the_bound_are_left_out_and_counted() {
    let answer = answer(&mut by_batch(1..=8200, |batch| batch * 1024), "--limit 11MiB");
    assert_eq!(answer["largest"], 10_240);
    assert_contains(&answer["notes"].to_string(), "8 calls after the first 8192");
}
