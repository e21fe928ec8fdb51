//! Where `memtrace fit` gives no number, and says what to record.

use serde_json::json;
use test_support::{GIB, MIB};

use crate::fit_sweeps::{H200_SWEEP, by_batch, fit, linear, step};
use crate::support::{Folder, Story, assert_contains, device};

#[test]
fn too_few_values_are_refused_however_many_calls_have_them() {
    let mut story = by_batch([1, 2, 3].repeat(10), linear);
    fit(&mut story, "--json").assert_error("`batch` has 3 values: record at least 4");
}

#[test]
fn a_field_that_is_missing_or_no_size_is_named() {
    for (fields, cause) in [
        (json!({ "batch": "large" }), "not a number of 0 or more, as in batch=large"),
        (json!({ "batch": -1 }), "as in batch=-1"),
        (json!({ "batch": "NaN" }), "as in batch=NaN"),
        (json!({ "size": 1 }), "has the field `batch`, but there is `size`"),
    ] {
        let mut story = Story::new();
        step(&mut story, &fields, MIB);
        fit(&mut story, "").assert_error(cause);
    }
}

#[test]
fn an_unknown_scope_gets_the_nearest_first() {
    for scope in ["train_step", "run/trian_step"] {
        let ran =
            Folder::with(H200_SWEEP).run(&format!("fit run.jsonl --by batch --scope {scope}"));
        ran.assert_error("the nearest are `run/train_step`, ");
    }
}

#[test]
fn a_second_field_that_varies_must_be_held() {
    let folder = Folder::with(H200_SWEEP);
    for (by, other) in [("batch", "context"), ("context", "batch")] {
        let ran = folder.run(&format!("fit run.jsonl --scope run/train_step --by {by}"));
        ran.assert_error(&format!("--at {other}=VALUE"));
    }

    // In step with each other they fit perfectly, and say nothing of either alone.
    let in_step = || {
        let mut story = Story::new();
        (1..=8)
            .for_each(|n| step(&mut story, &json!({ "batch": n, "context": n * 64 }), linear(n)));
        story
    };
    fit(&mut in_step(), "").assert_error("--at context=VALUE");
    fit(&mut in_step(), "--at context=4096").assert_error("vary each field apart from the other");
}

#[test]
fn a_second_field_with_one_value_cannot_be_held_at_another() {
    let mut story = Story::new();
    (1..=8).for_each(|n| step(&mut story, &json!({ "batch": n, "context": 64 }), linear(n)));
    fit(&mut story, "--at context=128").assert_error("`batch` has 0 values at context=128");
}

#[test]
fn a_leak_is_refused_in_a_long_run_and_in_a_short_one() {
    for (calls, cause) in [(40, "`step` leaks 4.00 MiB of heap a call"), (5, "as a leak does")] {
        let mut story = Story::new();
        for batch in (1..=5).cycle().take(calls) {
            story.enter("step").keep(4 * MIB).spike(linear(batch));
            story.leave_with(&json!({ "fields": { "batch": batch } }));
        }
        fit(&mut story, "").assert_error(cause);
    }
}

#[test]
fn peaks_that_follow_no_formula_are_refused() {
    let shapes: [fn(u64) -> u64; 4] = [
        |batch| MIB << batch,
        |batch| batch.next_power_of_two() * MIB,
        |batch| (batch * 7 % 11) * MIB,
        |batch| batch.min(6) * MIB,
    ];
    for shape in shapes {
        fit(&mut by_batch(1..=12, shape), "").assert_error("fits no formula in `batch` well");
    }
}

#[test]
fn a_peak_that_does_not_grow_has_no_largest_value() {
    for jitter in [0, 100] {
        let mut story = by_batch(1..=8, |batch| MIB + batch % 2 * jitter);
        fit(&mut story, "").assert_error("does not grow with `batch`");
    }
}

#[test]
fn a_slight_curve_within_the_noise_forbids_a_far_answer() {
    let peak = |batch: u64| linear(batch) + batch * batch * 20_000 + batch % 2 * 300_000;
    fit(&mut by_batch(1..=9, peak), "--limit 80GiB").assert_error("record values nearer");
}

#[test]
fn lower_bounds_are_refused() {
    let mut story = Story::new();
    for batch in 1..=6 {
        let mut keys = device(batch * GIB, 80 * GIB, false);
        keys["fields"] = json!({ "batch": batch });
        story.enter("step").leave_with(&keys);
    }
    fit(&mut story, "").assert_error("VRAM on cuda:0 in `step` are only a lower bound");
    fit(&mut by_batch(1..=6, linear), "--resource rss").assert_error("from the smallest up");
}

#[test]
fn a_ulimit_is_not_guessed_at_when_the_mappings_beside_the_heap_are_unknown() {
    let limit = json!({ "bytes": GIB, "kind": "address_space" });
    let holdings = json!({ "resource": "heap", "bytes": MIB, "owners": [], "limit": limit });
    let mut story = by_batch(1..=8, linear);
    story.line(&json!({ "type": "sample", "at_ns": 1, "holdings": [holdings] }));
    fit(&mut story, "").assert_error("a ulimit of 1.00 GiB applied");
}

#[test]
fn options_that_cannot_be_met_say_why() {
    for (options, cause) in [
        ("--limit 5MiB", "not even batch=1 is sure to fit: it needs about 11.0 MiB"),
        ("--device cuda:0", "no peak of that memory (it has heap, RSS)"),
        ("--device cuda:0 --resource heap", "only with --resource vram"),
        ("--at batch=3", "`batch` is named twice"),
        ("--limit 80", "end it with % or one of B, KiB"),
        ("--at context", "as in context=1024"),
    ] {
        let ran = fit(&mut by_batch(1..=6, linear), options);
        assert_eq!((ran.code, &*ran.stdout), (2, ""));
        assert_contains(&ran.stderr, cause);
    }
}
