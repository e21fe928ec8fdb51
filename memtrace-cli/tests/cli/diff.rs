//! `memtrace diff`: what fails a build, and what must not.

use serde_json::{Value, json};
use test_support::{GIB, KIB, MIB};

use crate::support::{
    Folder, Ran, Story, assert_contains, card, device, refusal, sample, without_heap,
};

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
fn runs_that_are_not_whole_are_never_ok() {
    let (whole, killed) = (needing(MIB), Story::training(3, MIB, 0).killed());
    let capped = whole.replacen('\n', "\n{\"type\":\"dropped\",\"bytes\":9}\n", 1);
    let cases = [
        (&whole, &killed, 1, "FAIL: the new run was cut short"),
        (&killed, &whole, 2, "inconclusive: nothing on record grew, but the base was cut short"),
        (&whole, &capped, 2, "inconclusive: nothing on record grew, but records of the new run"),
        (&whole, &whole, 0, "ok: no regression"),
    ];
    for (base, new, code, conclusion) in cases {
        let ran = diff(base, new, "");
        assert!(ran.stdout.lines().last().unwrap().starts_with(conclusion), "{}", ran.stdout);
        assert_eq!(ran.code, code, "{conclusion}");
    }
}

#[test]
fn a_run_whose_scopes_were_all_filtered_out_is_an_error_that_names_the_filter() {
    let mut story = Story::new();
    story.enter("step").line(&json!({ "type": "close", "id": 1, "at_ns": 5 }));
    let filtered = story.line(&sample(9, 2 * MIB, 40 * MIB)).ended();
    diff(&filtered, &needing(MIB), "").assert_error("no scope reported in base");
    diff(&needing(MIB), &filtered, "").assert_error("leaves out the target `memtrace`");
}

/// A run whose peak on a card is reached in `path`, with these owners.
fn peaking(path: &str, owners: &[(&str, u64)]) -> String {
    let holdings = card(owners, &json!({}));
    let peak = json!({ "type": "peak", "at_ns": 1, "path": path, "holdings": holdings });
    Story::training(3, MIB, 0).line(&peak).ended()
}

#[test]
fn the_owner_that_raised_a_peak_is_named_and_fails_within_a_far_larger_total() {
    let run = |cache| peaking("step", &[("load", 8 * GIB), ("step/cache", cache)]);
    let ran = diff(&run(100 * MIB), &run(400 * MIB), "");
    ran.assert_line("(process) VRAM peak 8.10 GiB 8.39 GiB +3.6%");
    ran.assert_line("step/cache VRAM held at the peak 100 MiB 400 MiB +300.0% FAIL");
    ran.assert_line("the VRAM peak grew: step/cache (src/model.rs:41) holds 300 MiB more");
    assert!(ran.code == 1 && !ran.stdout.contains("load"), "{}", ran.stdout);
}

#[test]
fn memory_that_changes_hands_or_a_peak_at_another_point_is_no_regression() {
    let base = peaking("step", &[("load", 4 * GIB), ("step", GIB)]);
    let renamed = peaking("step", &[("load_model", 4 * GIB), ("step", GIB)]);
    diff(&base, &renamed, "")
        .quiet()
        .assert_line("load_model VRAM held at the peak 0 B 4.00 GiB +4.00 GiB");
    diff(&base, &peaking("eval", &[("load", 4 * GIB), ("step", GIB), ("eval", 99 * MIB)]), "")
        .quiet();
}

#[test]
fn a_resident_set_that_grows_by_mapped_files_alone_does_not_fail() {
    let run = |rss, files: u64| {
        let mut reading: Value = sample(9, 2 * MIB, rss);
        reading["rss_file_bytes"] = files.into();
        Story::training(3, MIB, 0).line(&reading).ended()
    };
    let base = run(50 * MIB, 4 * MIB);
    let ran = diff(&base, &run(450 * MIB, 404 * MIB), "").quiet();
    ran.assert_line("RSS peak 50.0 MiB 450 MiB +800.0% mapped files: no regression");
    assert_eq!(diff(&base, &run(450 * MIB, 304 * MIB), "").code, 1);
}

#[test]
fn a_death_for_want_of_memory_fails_and_a_refusal_that_was_survived_does_not() {
    let run = |recovered| {
        let refusal = refusal(9, recovered, &card(&[("step", 15 * GIB)], &json!({})));
        Story::training(3, MIB, 0).line(&refusal).ended()
    };
    diff(&needing(MIB), &run(true), "").quiet();
    diff(&run(false), &run(false), "").quiet();
    let ran = diff(&needing(MIB), &run(false), "");
    assert_contains(&ran.stdout, "FAIL, not in base: OUT OF MEMORY");
    assert_eq!(ran.code, 1);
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
