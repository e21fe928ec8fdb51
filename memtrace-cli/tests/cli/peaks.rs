//! What `memtrace report` says of peaks, failed allocations and kills, from chosen records.

use serde_json::{Value, json};
use test_support::{GIB, MIB};

use crate::support::{
    Folder, HOSTILE, Story, assert_contains, card, device, pluck, refusal, sample,
};

fn peak(path: &str, holdings: &Value) -> Value {
    json!({ "type": "peak", "at_ns": 1, "path": path, "fields": { "step": 3 }, "holdings": holdings })
}

fn report(recording: &str) -> String {
    Folder::with(recording).run("report run.jsonl").quiet().stdout
}

/// The report of a run that a refusal ended, with this beside its owners.
fn death(owned: u64, beside: &Value) -> String {
    report(&Story::new().line(&refusal(1, false, &card(&[("load", owned)], beside))).killed())
}

#[test]
fn the_last_peak_is_listed_with_its_owners_and_what_stood_beside_it() {
    let beside = json!({ "pool_cache_bytes": 96 * MIB, "context_bytes": 520 * MIB, "other_processes_bytes": 0 });
    let mut story = Story::training(1, 0, 0);
    story.line(&peak("load", &card(&[("load", GIB)], &json!({}))));
    story.line(&peak("step/backward", &card(&[("step/forward", 3 * GIB), ("", GIB)], &beside)));
    let recording = story.ended();

    let expected = "
PEAK VRAM on cuda:0: 4.00 GiB (25.0% of 16.0 GiB) in step/backward, step=3
      3.00 GiB  75%  step/forward (src/model.rs:41)
      1.00 GiB  25%  (outside scopes)
     beside it: 96.0 MiB cached by the pool, 520 MiB the context's own, 0 B other processes
";
    assert_contains(&report(&recording), expected);
    let folder = Folder::with(recording);
    let run = folder.summary();
    let owners = json!([
        { "path": "step/forward", "bytes": 3 * GIB, "estimated": false, "file": "src/model.rs", "line": 41 },
        { "path": "", "bytes": GIB, "estimated": false, "line": 41 },
    ]);
    let expected = json!({
        "resource": "vram", "device": "cuda:0", "bytes": 4 * GIB, "exact": true, "path": "step/backward",
        "fields": { "step": 3 }, "owners": owners, "limit_bytes": 16 * GIB, "limit_kind": "card",
        "beside": beside, "reserved_bytes": 4 * GIB + 96 * MIB,
    });
    assert_eq!((&run["peaks"][0], &run["out_of_memory"]), (&expected, &json!([])));
    assert_contains(
        &folder.run("report --html - run.jsonl").stdout,
        "PEAK</mark> VRAM on cuda:0: 4.00 GiB (25.0% of 16.0 GiB) in step/backward, step=3</h2>",
    );
}

#[test]
fn a_long_list_of_owners_ends_in_the_sum_of_the_rest() {
    let names: Vec<_> = (0..100).map(|layer| format!("layer{layer}")).collect();
    let owners: Vec<_> = names.iter().map(|name| (&**name, 10 * MIB)).collect();
    let folder = Folder::with(Story::new().line(&peak("", &card(&owners, &json!({})))).ended());
    let ran = folder.run("report run.jsonl").quiet();
    ran.assert_line("930 MiB 93% 93 more owners");
    assert_eq!(ran.stdout.matches("layer").count(), 7);
    assert_eq!(folder.summary()["peaks"][0]["owners"].as_array().unwrap().len(), 100);
}

#[test]
fn the_peaks_head_the_report_and_the_resident_set_has_the_kernels_mark() {
    let mut story = Story::new();
    story.enter("step").spike(63 * MIB).leave_with(&device(3 * GIB, 4 * GIB, true));
    let recording = story.line(&sample(9_000_000, 2 * MIB, 2 * GIB)).ended();
    let expected = "
peak VRAM on cuda:0   3.00 GiB   75.0% of 4.00 GiB
peak heap             64.0 MiB    0.8% of 8.00 GiB
peak RSS              2.00 GiB   25.0% of 8.00 GiB

scope";
    assert_contains(&report(&recording), expected);
    // No call saw that much, so none is named.
    assert_eq!(Folder::with(recording).summary()["peaks"][2]["path"], Value::Null);
}

#[test]
fn without_a_ledger_a_peak_has_the_innermost_call_that_saw_it_and_no_owners() {
    let mut story = Story::new();
    for (step, bytes) in [GIB, 3 * GIB, 2 * GIB].into_iter().enumerate() {
        let figures = device(bytes, 4 * GIB, false);
        story.enter_with("step", &json!({ "fields": { "step": step } }));
        story.enter_with("forward", &json!({ "fields": { "batch": 8 } }));
        story.leave_with(&figures).leave_with(&figures);
    }
    let recording = story.ended();
    let expected = "PEAK VRAM on cuda:0 (whole card): ≥3.00 GiB (75.0% of 4.00 GiB) seen in step/forward, step=1 batch=8\n";
    assert_contains(&report(&recording), expected);
    let peaks = &Folder::with(recording).summary()["peaks"];
    assert_eq!(pluck(peaks, "owners"), json!([[], [], []]));
    assert_eq!(pluck(peaks, "exact"), json!([false, true, false]));
}

#[test]
fn the_call_that_grew_the_resident_set_keeps_the_credit_while_it_creeps() {
    let mut story = Story::new();
    story.enter("arena").rss = 500 * MIB;
    story.leave().enter_with("later", &json!({ "thread": 2 })).rss += MIB;
    let peak = &Folder::with(story.leave().ended()).summary()["peaks"][1];
    assert_eq!((&peak["bytes"], &peak["path"]), (&json!(501 * MIB), &json!("arena")));
}

#[test]
fn a_card_that_fills_beside_the_pool_has_a_peak_of_its_own() {
    let mut story = Story::new();
    story.enter("load").leave_with(&device(GIB, 16 * GIB, false));
    let mut figures = device(2 * GIB, 16 * GIB, true);
    let before = Folder::with(story.enter("step").leave_with(&figures).killed()).summary();
    assert_eq!(pluck(&before["peaks"], "resource"), json!(["vram", "heap", "rss"]));

    figures["devices"][0]["vram_device_used_bytes"] = json!(15 * GIB);
    let run = Folder::with(story.enter("step").leave_with(&figures).ended()).summary();
    for (card, key) in [(&run["peaks"][1], "bytes"), (&run["memory"][1], "peak_bytes")] {
        assert_eq!((&card["resource"], &card[key]), (&json!("whole_card"), &json!(15 * GIB)));
    }
}

#[test]
fn a_fatal_refusal_leads_with_its_size_scope_fields_and_limit() {
    let held = card(
        &[("step/forward", 12 * GIB), ("load", 3 * GIB)],
        &json!({ "context_bytes": 520 * MIB }),
    );
    let recording = Story::new().line(&refusal(1, false, &held)).ended();
    let expected = "
OUT OF MEMORY on cuda:0 in step/forward, batch=24: 1.50 GiB was refused,
     with 15.0 GiB in use and a limit of 16.0 GiB, set by the card
      12.0 GiB  80%  step/forward (src/model.rs:41)
      3.00 GiB  20%  load (src/model.rs:41)
     beside it: 520 MiB the context's own
     note: the memory was in use
     next: make the largest owner smaller, or free it sooner
";
    assert!(report(&recording).ends_with(expected), "{}", report(&recording));
    let folder = Folder::with(recording);
    let failure = &folder.summary()["out_of_memory"][0];
    let keys = ["resource", "device", "requested_bytes", "path", "fields", "recovered"];
    let expected = json!(["vram", "cuda:0", 1536 * MIB, "step/forward", { "batch": 24 }, false]);
    assert_eq!(Value::from_iter(keys.map(|key| failure[key].clone())), expected);
    assert_eq!(pluck(&failure["owners"], "bytes"), json!([12 * GIB, 3 * GIB]));
    assert_contains(
        &folder.run("report --html - run.jsonl").stdout,
        "OUT OF MEMORY</mark> on cuda:0",
    );
}

#[test]
fn a_full_cache_and_another_tenant_are_pointed_out() {
    let cached = death(9 * GIB, &json!({ "pool_cache_bytes": 6 * GIB }));
    assert_contains(&cached, "note: the memory was not all in use: 6.00 GiB was free");
    let shared = death(GIB, &json!({ "other_processes_bytes": 14 * GIB }));
    assert_contains(&shared, "note: the card is shared: other processes hold 14.0 GiB of it");
    let unlisted = death(GIB, &json!({ "other_bytes": 14 * GIB }));
    assert_contains(&unlisted, "note: the card seems to be shared: 14.0 GiB");
    let ours = death(15 * GIB, &json!({ "pool_cache_bytes": 64 * MIB, "other_bytes": 600 * MIB }));
    assert_contains(&ours, "note: the memory was in use: only 64.0 MiB was cached\n     next:");
}

#[test]
fn a_recovered_failure_is_one_calm_note() {
    let held = card(&[("load", 15 * GIB)], &json!({}));
    let recording =
        Story::new().line(&refusal(1, false, &held)).line(&refusal(1, true, &held)).ended();
    let note =
        "1.50 GiB was refused on cuda:0 in step/forward, batch=24, and the program recovered";
    let folder = Folder::with(recording);
    assert_contains(&folder.run("report run.jsonl").stdout, &format!("note: {note}"));
    for command in ["report run.jsonl", "report --html - run.jsonl"] {
        let output = folder.run(command).quiet().stdout;
        assert_contains(&output, note);
        assert!(!output.contains("OUT OF MEMORY"));
    }
    assert_eq!(pluck(&folder.summary()["out_of_memory"], "recovered"), json!([true]));
}

#[test]
fn a_killed_run_has_the_owners_of_its_last_sample() {
    let mut story = Story::new();
    story.enter("load").line(&sample(1_000_000_000, 201 * MIB, 209 * MIB));
    let recording = story.line(&sample(4_000_000_000, 801 * MIB, 809 * MIB)).killed();
    let expected = "
open when the run ended: load
last known memory, at 4.00 s: heap 801 MiB (9.8% of 8.00 GiB), RSS 809 MiB (9.9% of 8.00 GiB)
last known owners of heap, at 4.00 s:
       800 MiB 100%  load (src/main.rs:7)
     ≈1.00 MiB  <1%  (outside scopes)
";
    assert_contains(&report(&recording), expected);
    assert_contains(
        &report(&recording),
        "peak heap   ≥801 MiB    9.8% of 8.00 GiB, set by the cgroup\n",
    );
    let run = Folder::with(recording).summary();
    assert_eq!(run["duration_ns"], 4_000_000_000_u64);
    for owners in [&run["memory"][0]["last_owners"], &run["peaks"][0]["owners"]] {
        assert_eq!(pluck(owners, "bytes"), json!([800 * MIB, MIB]));
    }
}

#[test]
fn a_death_above_the_last_recorded_peak_is_the_peak() {
    let mut story = Story::new();
    story.line(&peak("load", &card(&[("load", GIB)], &json!({}))));
    story.line(&refusal(2, false, &card(&[("step", 14 * GIB), ("load", GIB)], &json!({}))));
    let peak = &Folder::with(story.killed()).summary()["peaks"][0];
    assert_eq!(json!([peak["bytes"], peak["exact"], peak["path"]]), json!([15 * GIB, false, null]));
    assert_eq!(pluck(&peak["owners"], "path"), json!(["step", "load"]));
}

#[test]
fn the_table_has_each_scopes_share_of_the_device_within_a_hundred_columns() {
    let mut story = Story::new();
    for delta in [GIB, 0] {
        let mut figures = device(3 * GIB, 4 * GIB, true);
        figures["devices"][0]["vram_delta_bytes"] = json!(delta);
        figures["heap_live_bytes"] = json!(MIB);
        story.enter("train_step").enter("multi_head_attention").keep(100 * MIB);
        story.leave_with(&figures).leave_with(&figures);
    }
    let folder = Folder::with(story.killed());
    let ran = folder.run("report run.jsonl").quiet();
    ran.assert_line("scope calls median heap net heap peak RSS net ΔVRAM % peak % VRAM peak");
    ran.assert_line("multi_head_attention 2 1.0 ms +100 MiB 100 MiB +0 B +12.50% 75.00% 3.00 GiB");
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100), "{}", ran.stdout);
    let row = &folder.summary()["scopes"][0];
    assert_eq!(json!([row["vram_delta_bytes"], row["vram_delta_pct"]]), json!([GIB / 2, 12.5]));
}

#[test]
fn names_and_fields_in_a_block_stay_text() {
    let mut held = card(&[(HOSTILE, GIB)], &json!({}));
    (held["device"], held["owners"][0]["file"]) = (json!(HOSTILE), json!(HOSTILE));
    let mut failure = refusal(1, false, &held);
    (failure["path"], failure["fields"]) = (json!(HOSTILE), json!({ HOSTILE: HOSTILE }));
    let folder = Folder::with(Story::new().line(&peak(HOSTILE, &held)).line(&failure).killed());
    let text = folder.run("report run.jsonl").quiet().stdout;
    assert!(text.contains("OUT OF MEMORY") && !text.contains(['\u{1b}', '\u{9b}']), "{text}");
    assert!(!folder.run("report --html - run.jsonl").stdout.contains("<img"));
}

#[test]
fn a_pool_in_the_hosts_memory_is_not_called_vram() {
    let mut figures = device(GIB, 4 * GIB, true);
    figures["devices"][0]["device"] = json!("cpu:ort");
    let text = report(&Story::new().enter("run").leave_with(&figures).ended());
    assert_contains(&text, "PEAK cpu:ort: 1.00 GiB");
}
