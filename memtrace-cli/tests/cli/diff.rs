//! `memtrace diff`: what fails a build, and what must not.

use serde_json::json;
use test_support::{GIB, KIB, MIB};

use crate::support::{Folder, Ran, Story, assert_contains, device, without_heap};

fn diff(base: &str, new: &str, options: &str) -> Ran {
    let folder = Folder::new();
    folder.write("base", base);
    folder.write("new", new);
    folder.run(&format!("diff base new {options}"))
}

fn needing(scratch: u64) -> String {
    Story::training(3, scratch, 0).ended()
}

#[test]
fn memory_that_grows_past_the_threshold_fails() {
    let (base, new) = (needing(100 * MIB), needing(125 * MIB));
    let ran = diff(&base, &new, "--fail-above 10%");
    assert_eq!(ran.code, 1);
    ran.assert_line("step/forward heap peak 100 MiB 125 MiB +25.0% FAIL");
    ran.assert_line("FAIL: 3 regressions (allowed growth: memory 10%)");

    assert_eq!(diff(&base, &new, "").code, 1);
    diff(&base, &new, "--fail-above 25%")
        .quiet()
        .assert_line("step heap peak 100 MiB 125 MiB +25.0%");
    diff(&new, &base, "--fail-above 0%")
        .quiet()
        .assert_line("step heap peak 125 MiB 100 MiB -20.0%");
}

#[test]
fn tiny_changes_and_a_wandering_rss_do_not_fail() {
    let run = |scratch, rss| {
        let mut story = Story::new();
        story.rss = rss;
        story.enter("step").spike(scratch).leave().ended()
    };
    let ran = diff(&run(KIB, 42 * MIB), &run(2 * KIB, 47 * MIB), "").quiet();
    ran.assert_line("step heap peak 1.00 KiB 2.00 KiB +100.0% within noise");
    ran.assert_line("RSS peak ≥42.0 MiB ≥47.0 MiB +11.9% within noise");
    assert_eq!(diff(&run(KIB, 42 * MIB), &run(KIB, 84 * MIB), "").code, 1);
}

#[test]
fn vram_is_judged_and_a_lower_bound_keeps_its_sign() {
    let run =
        |peak, exact| Story::new().enter("step").leave_with(&device(peak, 8 * GIB, exact)).ended();
    diff(&run(2 * GIB, true), &run(3 * GIB, true), "")
        .assert_line("step VRAM peak 2.00 GiB 3.00 GiB +50.0% FAIL");
    let ran = diff(&run(2 * GIB, false), &run(3 * GIB, false), "");
    ran.assert_line("step VRAM peak ≥2.00 GiB ≥3.00 GiB +50.0% FAIL");
    assert_eq!(ran.code, 1);
}

#[test]
fn time_fails_only_when_asked_for() {
    let run = |ns: u64| Story::new().enter("step").leave_with(&json!({ "elapsed_ns": ns })).ended();
    let (base, new) = (run(10_000_000), run(20_000_000));
    diff(&base, &new, "").quiet();
    diff(&base, &new, "--fail-time-above 150%").quiet();
    assert_eq!(diff(&base, &new, "--fail-time-above 50%").code, 1);
}

#[test]
fn a_new_or_faster_leak_fails_and_a_known_or_fixed_one_does_not() {
    let leaking = |kept| Story::training(60, MIB, kept).ended();
    let (healthy, slow, fast) = (leaking(0), leaking(MIB), leaking(4 * MIB));
    let cases = [
        (&healthy, &slow, 1, "FAIL, new leak: LEAK step"),
        (&slow, &fast, 1, "FAIL, faster than in base: LEAK step"),
        (&slow, &slow, 0, "already in base: LEAK step"),
        (&slow, &healthy, 0, "only in base: LEAK step"),
    ];
    for (base, new, code, line) in cases {
        let ran = diff(base, new, "");
        assert_contains(&ran.stdout, line);
        assert_eq!(ran.code, code, "{line}");
    }
}

#[test]
fn a_new_leak_fails_when_every_figure_is_within_the_threshold() {
    let run = |kept| {
        let mut story = Story::new();
        story.enter("load").spike(GIB).leave();
        for _ in 0..60 {
            story.enter("step").leave().keep(kept);
        }
        story.ended()
    };
    let ran = diff(&run(0), &run(4 * MIB), "");
    ran.assert_line("FAIL: 1 regression (allowed growth: memory 10%)");
    assert_eq!(ran.code, 1);
}

#[test]
fn what_only_one_side_has_is_named_and_not_compared() {
    let with_scope = |name| Story::training(3, MIB, 0).enter(name).leave().ended();
    let ran = diff(&with_scope("old"), &with_scope("fresh"), "").quiet();
    ran.assert_line("old only in base: not compared");
    ran.assert_line("fresh only in new: not compared");

    let ran = diff(&without_heap(&needing(GIB)), &needing(GIB), "").quiet();
    ran.assert_line("step heap peak - 1.00 GiB only in new: not compared");
}

#[test]
fn a_renamed_scope_cannot_hide_growth_from_the_process_row() {
    let run = |name, scratch| Story::new().enter(name).spike(scratch).leave().ended();
    let ran = diff(&run("old", 99 * MIB), &run("fresh", 199 * MIB), "");
    ran.assert_line("(process) heap peak 100 MiB 200 MiB +100.0% FAIL");
}

#[test]
fn a_run_that_was_cut_short_is_pointed_out() {
    let ran = diff(&needing(MIB), &Story::training(3, MIB, 0).killed(), "");
    assert_contains(&ran.stdout, "note: new: the recording has no end");
}

#[test]
fn nothing_to_judge_and_a_bad_threshold_are_errors_not_passes() {
    diff(&needing(MIB), &Story::new().ended(), "").assert_error("nothing can be judged");
    for threshold in ["10", "-5%", "ten%"] {
        let ran = diff(&needing(MIB), &needing(MIB), &format!("--fail-above {threshold}"));
        assert_eq!(ran.code, 2);
        assert_contains(&ran.stderr, "with its sign: 10%");
    }
}
