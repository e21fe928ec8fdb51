//! `memtrace trace`.

use serde_json::{Value, json};
use test_support::{GIB, MIB};

use crate::support::{
    FIXTURE, Folder, HOSTILE, Story, assert_contains, card, device, device_time, refusal, sample,
};

fn events(recording: &str) -> Value {
    Folder::with(recording).run("trace run.jsonl -o -").quiet().json()["traceEvents"].take()
}

/// For each event of one of these phases, the values at these JSON pointers.
fn select(events: &Value, phases: &str, pointers: &[&str]) -> Value {
    let events = events.as_array().unwrap().iter();
    let wanted = events.filter(|event| phases.contains(event["ph"].as_str().unwrap()));
    wanted
        .map(|event| pointers.iter().map(|at| json!(event.pointer(at))).collect::<Value>())
        .collect()
}

#[test]
fn nested_calls_are_slices_on_their_thread_with_their_figures() {
    let events = events(&Story::training(1, 5 * MIB, 0).ended());
    let slices = select(
        &events,
        "XBbe",
        &["/name", "/ph", "/tid", "/ts", "/dur", "/args/heap_peak_delta_bytes"],
    );
    let expected = json!([
        ["forward", "X", 1, 1000.0, 1000.0, 5 * MIB],
        ["step", "X", 1, 0.0, 3000.0, 5 * MIB]
    ]);
    assert_eq!(slices, expected);
}

#[test]
fn each_memory_has_a_counter_that_is_written_when_it_changes() {
    let story = Story::new().enter("a").keep(MIB).leave_with(&device(GIB, 2 * GIB, true)).ended();
    let expected = json!([
        ["heap", 0.0, MIB],
        ["RSS", 0.0, 40 * MIB],
        ["heap", 1000.0, 2 * MIB],
        ["cuda:0 VRAM", 1000.0, GIB],
    ]);
    assert_eq!(select(&events(&story), "C", &["/name", "/ts", "/args/bytes"]), expected);
}

#[test]
fn a_peak_is_one_spike_in_the_innermost_call_that_reached_it() {
    let counters = select(
        &events(&Story::training(1, 5 * MIB, 0).ended()),
        "C",
        &["/name", "/ts", "/args/bytes"],
    );
    let expected = json!([
        ["heap", 0.0, MIB],
        ["RSS", 0.0, 40 * MIB],
        ["heap", 1500.0, 6 * MIB],
        ["heap", 2000.0, MIB]
    ]);
    assert_eq!(counters, expected);
}

#[test]
fn overlapping_futures_each_get_a_track_of_their_own() {
    let future = json!({ "is_async": true });
    let story = Story::new()
        .enter_with("a", &future)
        .enter_with("b", &future)
        .leave_outer()
        .leave()
        .ended();
    let expected = json!([
        ["a", "b", "0x1", 0.0],
        ["a", "e", "0x1", 2000.0],
        ["b", "b", "0x2", 1000.0],
        ["b", "e", "0x2", 3000.0],
    ]);
    assert_eq!(select(&events(&story), "XBbe", &["/name", "/ph", "/id2/local", "/ts"]), expected);
}

#[test]
fn a_guard_dropped_out_of_order_leaves_its_threads_track() {
    let mut story = Story::new();
    story.enter("early").enter("late").leave_outer();
    story.enter_with("elsewhere", &json!({ "thread": 2 })).leave_outer().leave();
    let expected = json!([["early", "b"], ["early", "e"], ["late", "X"], ["elsewhere", "X"]]);
    assert_eq!(select(&events(&story.ended()), "XBbe", &["/name", "/ph"]), expected);
}

#[test]
fn calls_without_a_report_are_drawn_and_open_ones_have_no_end() {
    let mut story = Story::new();
    story
        .enter("step")
        .enter("quiet")
        .line(&json!({ "type": "close", "id": 2, "at_ns": 1_500_000 }));
    story.enter_with("load", &json!({ "is_async": true }));
    let expected = json!([["quiet", "X", 500.0], ["step", "B", null], ["load", "b", null]]);
    assert_eq!(select(&events(&story.killed()), "XBbe", &["/name", "/ph", "/dur"]), expected);
}

#[test]
fn ranks_with_one_pid_are_separate_processes_on_one_clock() {
    let folder = Folder::new();
    for rank in [0, 3] {
        folder.write(&rank.to_string(), Story::of_rank(rank).enter("step").leave().ended());
    }
    folder.run("trace 3 0 -o trace.json").quiet();
    let events = &serde_json::from_str::<Value>(&folder.read("trace.json")).unwrap()["traceEvents"];
    assert_eq!(select(events, "X", &["/pid", "/ts"]), json!([[7, 3000.0], [8, 0.0]]));
    let names = select(events, "M", &["/pid", "/args/name"]).to_string();
    assert_contains(&names, r#"[7,"rank 3, pid 7 on node"]"#);
    assert_contains(&names, r#"[8,"rank 0, pid 7 on node"]"#);
}

#[test]
fn names_and_fields_arrive_whole() {
    let story =
        Story::new().enter(HOSTILE).leave_with(&json!({ "fields": { "note": HOSTILE } })).ended();
    assert_eq!(
        select(&events(&story), "X", &["/name", "/args/fields/note"]),
        json!([[HOSTILE, HOSTILE]])
    );
}

#[test]
fn a_capped_recording_keeps_every_report_and_says_that_older_ones_are_gone() {
    let ran = Folder::with(FIXTURE).run("trace run.jsonl -o -");
    assert_contains(&ran.stderr, "older records were dropped");
    let slices = select(&ran.json()["traceEvents"], "Xb", &["/args/elapsed_ns"]);
    let reported = slices.as_array().unwrap().iter().filter(|slice| slice[0].is_u64());
    assert_eq!(reported.count(), FIXTURE.matches(r#"{"type":"scope""#).count());
}

#[test]
fn samples_move_the_counters_inside_one_long_call() {
    let mut story = Story::new();
    story.enter("load").line(&sample(1_000_000_000, 200 * MIB, GIB));
    let counters = select(&events(&story.killed()), "C", &["/name", "/ts", "/args/bytes"]);
    assert_eq!(counters[2], json!(["heap", 1e6, 200 * MIB]));
    assert_eq!(counters[3], json!(["RSS", 1e6, 208 * MIB]));
}

#[test]
fn each_owner_has_a_counter_that_is_written_when_it_changes() {
    let mut story = Story::new();
    for (second, heap) in [(40, 200 * MIB), (41, 200 * MIB), (42, 301 * MIB)] {
        story.line(&sample(second * 1_000_000_000, heap, GIB));
    }
    let mut counters = select(&events(&story.killed()), "C", &["/name", "/ts", "/args/bytes"]);
    counters.as_array_mut().unwrap().retain(|it| it[0] != "heap" && it[0] != "RSS");
    let expected = json!([
        ["heap held by load", 40e6, 199 * MIB],
        ["heap held by (outside scopes)", 40e6, MIB],
        ["heap held by load", 42e6, 300 * MIB],
    ]);
    assert_eq!(counters, expected);
}

#[test]
fn a_device_has_a_track_on_which_queued_calls_follow_one_another() {
    let mut deferred = device(GIB, 2 * GIB, true);
    deferred["devices"][0]["synced"] = json!(false);
    let mut story = Story::new();
    story.enter("forward").leave_with(&deferred).enter("forward").leave_with(&deferred);
    let mut second = device_time("cuda:0", 9_000_000);
    (second["id"], second["start_ns"]) = (json!(2), json!(2_000_000));
    let events = events(&story.line(&device_time("cuda:0", 40_000_000)).line(&second).ended());

    let (slices, tid) = (select(&events, "X", &["/tid", "/ts", "/dur"]), 1 << 30);
    let expected = [json!([tid, 0.0, 40_000.0]), json!([tid, 40_000.0, 9000.0])];
    assert_eq!(slices.as_array().unwrap()[2..], expected);
    assert_eq!(
        select(&events, "M", &["/tid", "/args/name"])[0],
        json!([tid, "cuda:0 time, thread 1, depth 0"])
    );
}

#[test]
fn each_failed_allocation_is_marked_once_with_what_became_of_it() {
    let held = card(&[("load", 15 * GIB)], &json!({}));
    let mut story = Story::new();
    for (at_ns, recovered) in [(1000, false), (1000, true), (5000, false)] {
        story.line(&refusal(at_ns, recovered, &held));
    }
    let marks = select(&events(&story.killed()), "i", &["/name", "/ts", "/args/owners/0/path"]);
    assert_eq!(marks, json!([["allocation refused", 1.0, "load"], ["out of memory", 5.0, "load"]]));
}

#[cfg(unix)]
#[test]
fn a_job_may_have_more_ranks_than_the_process_has_descriptors() {
    let folder = Folder::new();
    for rank in 0..1100 {
        folder.write(&format!("{rank}.jsonl"), Story::of_rank(rank).enter("step").leave().ended());
    }
    // The last rank comes through a pipe, which can be read only once.
    let script =
        r#"ulimit -n 1024 && mv 1099.jsonl last && cat last | "$0" trace *.jsonl /dev/stdin -o -"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_memtrace")]).current_dir(folder.path(""));
    let output = shell.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let trace: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(select(&trace["traceEvents"], "X", &["/name"]), json!(vec![["step"]; 1100]));
}

#[test]
fn a_devices_time_that_has_no_place_on_its_track_is_a_slice_of_its_own() {
    let mut story = Story::new();
    story.enter("forward").leave();
    story.line(&device_time("cuda:0", 40_000_000)).line(&device_time("cuda:1", 9_000_000));
    let pointers = ["/name", "/ts", "/id2/local", "/args/device_elapsed_ns"];
    let expected = json!([
        ["forward on cuda:0", 0.0, "0x1 cuda:0", 40_000_000],
        ["forward on cuda:0", 40_000.0, "0x1 cuda:0", null],
        ["forward on cuda:1", 0.0, "0x1 cuda:1", 9_000_000],
        ["forward on cuda:1", 9000.0, "0x1 cuda:1", null],
    ]);
    assert_eq!(select(&events(&story.ended()), "be", &pointers), expected);
}
