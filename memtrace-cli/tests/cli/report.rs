//! `memtrace report` as text and JSON, and `memtrace devices`.

use serde_json::json;
use test_support::{GIB, MIB};

use crate::support::{
    Folder, HOSTILE, Story, assert_contains, device, device_time, pluck, without_heap,
};

#[test]
fn a_leak_is_named_and_a_healthy_run_has_no_verdict() {
    let leaking = Folder::with(Story::training(60, MIB, 4 * MIB).ended());
    assert_contains(
        &leaking.run("report run.jsonl").quiet().stdout,
        "LEAK step: heap +4.00 MiB a call",
    );
    assert_eq!(pluck(&leaking.summary()["leaks"], "bytes_per_call"), json!([4 * MIB]));

    let healthy = Folder::with(Story::training(60, MIB, 0).ended()).run("report run.jsonl").quiet();
    for alarm in ["LEAK", "open when", "last known", "note:", "fullest"] {
        assert!(!healthy.stdout.contains(alarm), "{}", healthy.stdout);
    }
}

#[test]
fn a_killed_run_names_its_innermost_open_scope_and_the_last_known_memory() {
    let mut story = Story::new();
    story.enter("step").enter("forward").keep(2 * GIB - MIB).leave_with(&device(
        3 * GIB,
        4 * GIB,
        true,
    ));
    story.rss = 6 * GIB;
    let folder = Folder::with(story.enter("backward").killed());

    let ran = folder.run("report run.jsonl").quiet();
    ran.assert_line("open when the run ended: step/backward");
    ran.assert_line("last known memory, at 3.0 ms:");
    ran.assert_line("cuda:0 VRAM 1.00 GiB (25.0% of 4.00 GiB) as of 2.0 ms");
    ran.assert_line("heap 2.00 GiB (25.0% of 8.00 GiB)");
    ran.assert_line("RSS 6.00 GiB (75.0% of 8.00 GiB)");
    assert_eq!(ran.stdout.matches("open when the run ended").count(), 1);

    let run = folder.summary();
    assert_eq!(pluck(&run["open"], "path"), json!(["step", "step/backward"]));
    assert_eq!(pluck(&run["open"], "innermost"), json!([false, true]));
    // The open calls may have gone higher.
    assert_eq!(pluck(&run["memory"], "peak_exact"), json!([false, false, false]));
}

#[test]
fn many_open_calls_of_one_scope_share_a_line_and_their_number_is_bounded() {
    let requests = (1..=70_000).map(|id| {
        format!(r#"{{"type":"open","id":{id},"scope":"a","path":"a","thread":1,"start_ns":{id}}}"#)
    });
    let recording = Story::new().killed() + &requests.collect::<Vec<_>>().join("\n");
    let ran = Folder::with(recording).run("report run.jsonl").quiet();
    ran.assert_line("open when the run ended: a (65536 calls)");
    ran.assert_line("note: too many calls were open at once: 4464 older calls may be open as well");
}

#[test]
fn a_header_alone_is_a_run_in_which_nothing_finished() {
    let ran = Folder::with(Story::new().killed()).run("report run.jsonl").quiet();
    ran.assert_line("No scope has finished.");
    assert!(!ran.stdout.contains("last known memory"), "{}", ran.stdout);
}

#[test]
fn an_absent_figure_is_never_zero() {
    let folder = Folder::with(without_heap(&Story::training(3, MIB, 0).enter("save").killed()));
    let text = folder.run("report run.jsonl").quiet().stdout;
    assert!(!text.contains("heap") && !text.contains(" 0 B"), "{text}");
    let run = folder.summary();
    assert_eq!(pluck(&run["memory"], "resource"), json!(["rss"]));
    assert_eq!(pluck(&run["scopes"], "heap_delta_bytes"), json!([null, null]));
}

#[test]
fn names_stay_text_in_a_terminal_and_whole_in_json() {
    let mut story = Story::new();
    for _ in 0..60 {
        story.enter(HOSTILE).keep(4 * MIB).leave();
    }
    let mut gpu = device(GIB, 2 * GIB, true);
    gpu["devices"][0]["device"] = HOSTILE.into();
    story.enter("eval").leave_with(&gpu).enter(HOSTILE);
    let folder = Folder::with(story.killed().replace("\"node\"", &json!(HOSTILE).to_string()));
    folder.write("base.jsonl", Story::training(3, MIB, 0).enter("eval").leave().ended());

    for command in ["report run.jsonl base.jsonl", "diff base.jsonl run.jsonl"] {
        let text = folder.run(command).stdout;
        assert_contains(&text, r"&amp;'\n\u{1b}[31m\u{9b}");
        assert!(!text.contains("'\n") && !text.contains(['\u{1b}', '\u{9b}']), "{text}");
    }
    let run = folder.summary();
    assert_eq!([&run["host"], &run["open"][0]["path"], &run["kept"][0]["path"]], [HOSTILE; 3]);
}

#[test]
fn the_fullest_rank_is_the_one_nearest_its_limit_not_the_one_with_most_bytes() {
    let folder = Folder::new();
    for (rank, peak, total, exact) in [(0, 40, 80, true), (1, 18, 24, false), (2, 50, 80, true)] {
        let gpu = device(peak * GIB, total * GIB, exact);
        folder
            .write(&rank.to_string(), Story::of_rank(rank).enter("step").leave_with(&gpu).ended());
    }

    let ran = folder.run("report 2 0 1").quiet();
    ran.assert_line("rank time VRAM peak whole card peak heap peak RSS peak leaks ending");
    ran.assert_line(
        "1 2.0 ms - ≥18.0 GiB (75.0%) 1.00 MiB (0.0%) ≥40.0 MiB (0.5%) too few calls orderly",
    );
    ran.assert_line("fullest: rank 1, cuda:0 whole card peak ≥18.0 GiB (75.0% of 24.0 GiB)");

    let job = folder.run("report --json 2 0 1").json();
    assert_eq!(pluck(&job["runs"], "rank"), json!([0, 1, 2]));
    assert_eq!([&job["fullest"]["rank"], &job["fullest"]["peak_bytes"]], [1, 18 * GIB]);
}

#[test]
fn a_rank_set_after_the_header_counts() {
    let story = Story::new().enter("step").leave_with(&json!({ "rank": 5 })).ended();
    assert_eq!(Folder::with(story).summary()["rank"], 5);
}

#[test]
fn two_files_of_one_rank_get_a_warning_and_are_told_apart() {
    let folder = Folder::with(Story::training(2, MIB, 0).ended());
    folder.write("restart.jsonl", Story::training(2, GIB, 0).ended());
    let ran = folder.run("report run.jsonl restart.jsonl");
    assert_contains(&ran.stderr, "warning: 2 files are of rank 0");
    assert_contains(&ran.stdout, "fullest: rank 0 (restart.jsonl), heap peak 1.00 GiB");
}

#[test]
fn devices_lists_what_the_library_sees() {
    let listed = Folder::new().run("devices").quiet().stdout;
    let expected: Vec<_> = memtrace::devices().iter().map(ToString::to_string).collect();
    assert_eq!(listed.lines().collect::<Vec<_>>(), expected);
    assert!(expected.last().unwrap().starts_with("[-1] "), "{expected:?}");
}

#[test]
fn a_deferred_scope_shows_its_slowest_devices_time_and_says_so() {
    let mut story = Story::new();
    story.enter("forward").leave().enter("log").leave();
    story.line(&device_time("cuda:0", 40_000_000)).line(&device_time("cuda:1", 9_000_000));
    let folder = Folder::with(story.killed());
    let ran = folder.run("report run.jsonl").quiet();
    ran.assert_line("forward 1 *40.0 ms *40.0 ms *40.0 ms +0 B 0 B +0 B");
    ran.assert_line("log 1 1.0 ms 1.0 ms 1.0 ms +0 B 0 B +0 B");
    assert_contains(&ran.stdout, "\n* device time, since the scope is deferred.");
    let rows = &folder.summary()["scopes"];
    assert_eq!(pluck(rows, "device_total_ns"), json!([40_000_000, null]));
    assert_eq!(pluck(rows, "total_ns"), json!([1_000_000, 1_000_000]));

    // A call whose device time never came makes the total a lower bound.
    let ran = Folder::with(story.enter("forward").leave().killed()).run("report run.jsonl");
    ran.assert_line("forward 2 *≥40.0 ms *40.0 ms *40.0 ms +0 B 0 B +0 B");
}
