//! `diff` and `report --check` pass only runs that are whole.

use serde_json::{Value, json};
use test_support::{GIB, MIB};

use crate::support::{Folder, Ran, Story, assert_contains, card, refusal, sample};

/// A run of `steps` calls that ends with these keys, or with `null` has no end.
fn run(steps: u64, ending: &Value) -> String {
    let mut story = Story::training(steps, 8 * MIB, 0);
    if let Some(keys) = ending.as_object() {
        let mut end = json!({ "type": "end", "at_ns": steps * 4_000_000 });
        end.as_object_mut().unwrap().extend(keys.clone());
        story.line(&end);
    }
    story.killed()
}

fn endings() -> [Value; 6] {
    [
        json!({ "ending": "orderly" }),
        json!({ "ending": "exit", "exit_status": 0 }),
        json!({ "ending": "exit", "exit_status": 1 }),
        json!({ "ending": "panic" }),
        json!({ "ending": "signal", "signal": 15 }),
        Value::Null,
    ]
}

fn diff(base: &str, new: &str) -> Ran {
    let folder = Folder::with(new);
    folder.write("base.jsonl", base);
    folder.run("diff base.jsonl run.jsonl")
}

#[test]
fn diff_passes_only_two_runs_that_ended_well() {
    let statuses =
        endings().map(|base| endings().map(|new| diff(&run(50, &base), &run(50, &new)).code));
    let expected = [
        [0, 0, 2, 1, 1, 1],
        [0, 0, 2, 1, 1, 1],
        [2, 2, 2, 1, 1, 1],
        [2, 2, 2, 1, 2, 2],
        [2, 2, 2, 1, 2, 2],
        [2, 2, 2, 1, 2, 2],
    ];
    assert_eq!(statuses, expected);
}

#[test]
fn a_run_that_did_far_less_is_inconclusive() {
    let [orderly, _, _, panic, ..] = endings();
    let base = run(50, &orderly);
    let early = diff(&base, &run(4, &orderly));
    assert_eq!(early.code, 2);
    assert_contains(&early.stdout, "step had 4 calls in the new run and 50 in the base");
    assert_eq!(diff(&base, &run(40, &orderly)).code, 0);

    let loads = |steps: usize, name: &str| {
        let mut story = Story::new();
        story.enter("load").leave();
        (0..steps).for_each(|_| _ = story.enter(name).leave());
        story.ended()
    };
    assert_eq!(diff(&loads(50, "step"), &loads(0, "step")).code, 2);
    assert_eq!(diff(&loads(50, "step"), &loads(50, "renamed")).code, 0);

    let at_once = diff(&base, &run(0, &panic));
    assert_eq!(at_once.code, 1);
    assert_contains(&at_once.stdout, "FAIL: the new run ended in a panic");
}

#[test]
fn report_says_how_a_run_ended_and_check_fails_a_broken_one() {
    let expected = [
        ("orderly", true, "", 0),
        ("exit", true, "", 0),
        ("exit", true, "the run exited with status 1", 0),
        ("panic", true, "the run ended in a panic", 1),
        ("signal", false, "the run was ended by SIGTERM", 1),
        ("cut_short", false, "the recording has no end", 1),
    ];
    for (ending, (word, ended, note, status)) in endings().iter().zip(expected) {
        let folder = Folder::with(run(50, ending));
        let summary = folder.summary();
        assert_eq!(json!([summary["ending"], summary["ended"]]), json!([word, ended]));
        assert_contains(&folder.run("report run.jsonl").quiet().stdout, note);
        for form in ["", "--json", "--html page.html"] {
            assert_eq!(
                folder.run(&format!("report --check {form} run.jsonl")).code,
                status,
                "{word}"
            );
        }
        assert_eq!(folder.read("page.html").contains("<mark>PANIC"), word == "panic");
    }
}

#[test]
fn check_fails_a_leak_and_a_death_and_cannot_decide_with_records_missing() {
    let check = |recording: String| {
        let ran = Folder::with(recording).run("report --check run.jsonl");
        (ran.code, ran.stderr)
    };
    let refused = |recovered| {
        let holdings = card(&[("step/forward", 15 * GIB)], &json!({}));
        Story::training(9, MIB, 0).line(&refusal(1, recovered, &holdings)).ended()
    };
    assert_eq!(
        check(Story::training(60, MIB, MIB).ended()),
        (1, "FAIL: run.jsonl: 1 leak\n".into())
    );
    assert_eq!(check(refused(false)), (1, "FAIL: run.jsonl: it ran out of memory\n".into()));
    assert_eq!(check(refused(true)), (0, String::new()));
    let gap = json!({ "type": "dropped", "bytes": 1000 });
    assert_eq!(check(Story::training(9, MIB, 0).line(&gap).ended()).0, 2);
}

#[test]
fn calls_that_a_full_disk_left_no_room_to_mention_are_counted() {
    let recording =
        run(50, &Value::Null).replacen(r#""pid""#, r#""unwritten_calls":19302,"pid""#, 1);
    let folder = Folder::with(recording);
    let summary = folder.summary();
    assert_eq!(json!([summary["unwritten_calls"], summary["partial"]]), json!([19_302, true]));
    let note = "the records of 19302 calls could not be written: the figures leave them out";
    assert_contains(&folder.run("report run.jsonl").stdout, note);
}

#[test]
fn a_run_that_was_cut_short_has_one_peak() {
    let mut story = Story::new();
    story.keep(299 * MIB).line(&sample(1, 300 * MIB, 310 * MIB));
    story.enter("step").spike(8 * MIB).leave();
    let summary = Folder::with(story.killed()).summary();
    let heap = |key: &str| {
        summary[key].as_array().unwrap().iter().find(|it| it["resource"] == "heap").unwrap()
    };
    assert_eq!([&heap("memory")["peak_bytes"], &heap("peaks")["bytes"]], [308 * MIB; 2]);
    let owners = heap("peaks")["owners"].as_array().unwrap();
    assert_eq!(owners.iter().map(|it| it["bytes"].as_u64().unwrap()).sum::<u64>(), 308 * MIB);
}
