//! `memtrace flame` on recordings whose figures a test chooses.

use std::process::Command;

use serde_json::{Value, json};
use test_support::{GIB, MIB, skip};

use crate::browser::{Browser, middle_of};
use crate::support::{FIXTURE, Folder, HOSTILE, Story, assert_contains, on_path};

/// Holdings of the heap, under a limit of 8 GiB.
fn heap(owners: &[(&str, u64)]) -> Value {
    let bytes: u64 = owners.iter().map(|(_, bytes)| bytes).sum();
    let owners = owners.iter().map(|(path, bytes)| json!({ "path": path, "bytes": bytes }));
    json!({
        "resource": "heap", "bytes": bytes, "owners": owners.collect::<Value>(),
        "limit": { "bytes": 8 * GIB, "kind": "machine" },
    })
}

/// Holdings of a card of 1 GiB.
fn card(device: &str, owners: &[(&str, u64)]) -> Value {
    let mut holdings = heap(owners);
    holdings["resource"] = json!("vram");
    holdings["device"] = json!(device);
    holdings["limit"] = json!({ "bytes": GIB, "kind": "card" });
    holdings
}

fn peak(holdings: &Value) -> Value {
    json!({ "type": "peak", "at_ns": 1, "path": "step", "fields": { "n": 3 }, "holdings": holdings })
}

fn sample(at_ns: u64, holdings: &Value) -> Value {
    json!({ "type": "sample", "at_ns": at_ns, "holdings": [holdings] })
}

fn refusal(recovered: bool, holdings: &Value) -> Value {
    json!({
        "type": "out_of_memory", "at_ns": 2, "requested_bytes": GIB, "path": "step",
        "recovered": recovered, "holdings": holdings,
    })
}

fn story(lines: &[Value]) -> Story {
    let mut story = Story::new();
    for line in lines {
        story.line(line);
    }
    story
}

/// 16 MiB, of which `step/forward` has 5 with stacks in a program that is gone.
fn training() -> Folder {
    let mut holdings =
        heap(&[("step/forward", 8 * MIB), ("load", 4 * MIB), ("step", 3 * MIB), ("", MIB)]);
    holdings["stacks"] = json!({
        "modules": [{ "path": "gone/train", "build_id": "00ff" }],
        "addresses": [{ "module": 0, "offset": 16 }, { "module": 0, "offset": 32 }, { "offset": 48 }],
        "shares": [
            { "owner": 0, "bytes": 4 * MIB, "calls": [0, 1] },
            { "owner": 0, "bytes": MIB, "calls": [2], "truncated": true, "estimated": true },
        ],
    });
    Folder::with(story(&[peak(&holdings)]).ended())
}

#[track_caller]
fn folded(folder: &Folder, options: &str) -> String {
    folder.run(&format!("flame run.jsonl -o - {options}")).quiet().stdout
}

#[test]
fn the_peak_is_divided_by_scope_and_then_by_stack() {
    let ran = training().run("flame run.jsonl -o -");
    let expected = "(outside scopes) 1048576\n\
                    load 4194304\n\
                    step 3145728\n\
                    step;forward;(no call stack) 3145728\n\
                    step;forward;(outer calls);0x30 1048576\n\
                    step;forward;train+0x20;train+0x10 4194304\n";
    assert_eq!((ran.code, &*ran.stdout), (0, expected));
    assert_eq!(ran.stderr.lines().count(), 1);
    assert_contains(&ran.stderr, "hint: some calls are shown as addresses, because train is not");
}

#[test]
fn stacks_stay_out_of_the_report() {
    let json = training().run("report --json run.jsonl").quiet().stdout;
    assert_contains(&json, "step/forward");
    assert!(!json.contains("stacks") && !json.contains("gone/train"), "{json}");
}

#[test]
fn the_fullest_memory_is_drawn_unless_another_is_named() {
    let peaks = [
        heap(&[("host", 400 * MIB)]),
        card("cuda:0", &[("first", 100 * MIB)]),
        card("cuda:1", &[("second", 10 * MIB)]),
    ];
    let folder = Folder::with(story(&peaks.each_ref().map(peak)).ended());
    assert_eq!(folded(&folder, ""), "first 104857600\n");
    assert_eq!(folded(&folder, "--resource vram"), "first 104857600\n");
    assert_eq!(folded(&folder, "--resource heap"), "host 419430400\n");
    assert_eq!(folded(&folder, "--device cuda:1"), "second 10485760\n");
    folder.run("flame run.jsonl -o - --device cuda:2").assert_error(
        "no owners for VRAM on cuda:2, only for heap, VRAM on cuda:0, VRAM on cuda:1",
    );
    folder.run("flame run.jsonl -o - --device cuda:0 --resource heap").assert_error("no device");
}

#[test]
fn the_death_is_the_fatal_refusal_or_else_the_last_sample() {
    let [refused, early, late] = ["refused", "early", "late"].map(|path| heap(&[(path, 7)]));
    let run =
        |recovered| story(&[sample(1, &early), refusal(recovered, &refused), sample(3, &late)]);
    assert_eq!(folded(&Folder::with(run(false).killed()), "--death"), "refused 7\n");
    assert_eq!(folded(&Folder::with(run(false).ended()), "--death"), "refused 7\n");
    assert_eq!(folded(&Folder::with(run(true).killed()), "--death"), "late 7\n");
    Folder::with(run(true).ended()).run("flame run.jsonl -o - --death").assert_error("in order");
}

#[test]
fn a_run_that_died_above_its_recorded_peak_is_drawn_as_the_report_has_it() {
    let lines = [peak(&heap(&[("early", 100)])), refusal(false, &heap(&[("late", 200)]))];
    for lines in [&lines[..], &lines[1..]] {
        let run = Folder::with(story(lines).killed());
        assert_eq!(folded(&run, ""), "late 200\n");
        assert_eq!(run.summary()["peaks"][0]["bytes"], 200);
    }
}

#[test]
fn a_leak_is_drawn_from_before_the_program_freed_it() {
    let held = |leaked| heap(&[("load", 500 * MIB), ("step/forward", leaked), ("stepper", MIB)]);
    let mut story = Story::training(100, MIB, MIB);
    story.line(&peak(&held(150 * MIB)));
    let without_samples = Folder::with(story.killed());
    for second in 1..=1000 {
        story.line(&sample(second, &held(second * MIB / 10)));
    }
    story.line(&sample(1001, &held(30 * MIB))).line(&sample(1002, &held(0)));
    assert_eq!(folded(&Folder::with(story.ended()), "--leak"), "step;forward 104857600\n");
    assert_eq!(folded(&without_samples, "--leak"), "step;forward 157286400\n");
    training().run("flame run.jsonl -o - --leak").assert_error("no leak was found");
}

#[test]
fn a_recording_without_owners_is_told_what_to_record_and_writes_nothing() {
    let folder = Folder::with(FIXTURE);
    folder.run("flame run.jsonl -o out.html").assert_error("with memtrace::Allocator");
    assert!(!folder.path("out.html").exists());
}

#[test]
fn the_format_follows_the_name_unless_it_is_given() {
    let folder = training();
    let cases: [(_, _, &[u8]); 4] = [
        ("a.HTML", "", b"<!doctype"),
        ("a.folded", "", b"(outside"),
        ("a.pb.gz", "", b"\x1f\x8b"),
        ("b.html", "--format folded", b"(outside"),
    ];
    for (name, option, start) in cases {
        assert_eq!(folder.run(&format!("flame run.jsonl -o {name} {option}")).code, 0);
        assert!(std::fs::read(folder.path(name)).unwrap().starts_with(start), "{name}");
    }
    folder.run("flame run.jsonl -o a.svg").assert_error("add --format");
    folder.run("flame run.jsonl -o run.jsonl --format html").assert_error("is a recording");
    folder.run("flame run.jsonl -o - --binary run.jsonl").assert_error("not a program");
}

#[test]
fn a_name_cannot_break_a_folded_line() {
    let folder = Folder::with(story(&[peak(&heap(&[("a;b\nc 1/d", 5)]))]).ended());
    assert_eq!(folded(&folder, ""), "a\\u{3b}b\\nc 1;d 5\n");
}

#[test]
fn stacks_that_make_no_sense_leave_the_total_exact() {
    let mut holdings = heap(&[("step", 100)]);
    holdings["stacks"] = json!({
        "modules": [],
        "addresses": [{ "module": 9, "offset": 1 }],
        "shares": [
            { "owner": 9, "bytes": 5, "calls": [0] },
            { "owner": 0, "bytes": u64::MAX, "calls": [0, 9] },
            { "owner": 0, "bytes": 5, "calls": [] },
        ],
    });
    assert_eq!(folded(&Folder::with(story(&[peak(&holdings)]).ended()), ""), "step;0x1 100\n");
}

#[test]
fn go_tool_pprof_opens_the_profile_and_agrees() {
    let Some(go) = on_path("go") else { return skip("go is not on PATH") };
    let folder = training();
    assert_eq!(folder.run("flame run.jsonl -o peak.pb.gz").code, 0);
    let mut pprof = Command::new(go);
    pprof.args(["tool", "pprof", "-top", "-unit=B"]).arg(folder.path("peak.pb.gz"));
    let output = pprof.output().unwrap();
    let [top, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{stderr}");

    assert_contains(&top, "heap at its peak, in step, n=3");
    assert_contains(&top, "100% of 16777216B total");
    let own_and_all = |name: &str| {
        let line = top.lines().find(|line| line.ends_with(&format!("  {name}")));
        let columns: Vec<_> = line.expect(&top).split_whitespace().collect();
        [columns[0], columns[3]]
    };
    assert_eq!(own_and_all("step"), ["3145728B", "11534336B"]);
    assert_eq!(own_and_all("train+0x20"), ["0", "4194304B"]);
    assert_eq!(own_and_all("train+0x10"), ["4194304B", "4194304B"]);
}

fn open_page(folder: &Folder) -> Option<Browser> {
    assert_eq!(folder.run("flame run.jsonl -o peak.html").code, 0);
    Browser::open(&folder.path("peak.html"))
}

fn bar(name: &str) -> String {
    format!(".flame-bars [title='{name}']")
}

/// A bar's left edge and width, in sixteenths of the graph's.
fn extent(browser: &mut Browser, name: &str) -> Value {
    browser.eval(&format!(
        "(bar => [bar.offsetLeft, bar.offsetWidth].map(it => \
            Math.round(16 * it / bar.parentNode.offsetWidth)))(document.querySelector({:?}))",
        bar(name)
    ))
}

#[test]
fn the_page_zooms_and_searches() {
    let folder = training();
    let Some(mut browser) = open_page(&folder) else { return };
    assert_eq!(extent(&mut browser, "step"), json!([0, 11]));
    assert_eq!(extent(&mut browser, "load"), json!([11, 4]));
    browser.hover(&middle_of(&bar("0x30")));
    assert_eq!(browser.texts(".flame-detail span")[0], "≈1.00 MiB (6.3%)  0x30");

    browser.click(&bar("forward"));
    assert_eq!(extent(&mut browser, "forward"), json!([0, 16]));
    assert_eq!(extent(&mut browser, "(no call stack)"), json!([8, 6]));
    assert_eq!(browser.texts(".outer"), json!(["all", "step"]));
    assert_eq!(browser.texts(&bar("load")), json!([]));
    browser.click(".flame-tools button");
    assert_eq!(extent(&mut browser, "forward"), json!([0, 8]));

    browser.click(".flame-tools input");
    browser.eval("document.execCommand('insertText', false, 'TRAIN+')");
    assert_eq!(browser.texts(".match"), json!(["train+0x20", "train+0x10"]));
    assert_eq!(browser.texts("output"), json!(["4.00 MiB (25.0%) matches"]));
    browser.eval("document.execCommand('insertText', false, '(')");
    assert_eq!(browser.texts(".match, output"), json!(["no match"]));
    assert_eq!(browser.trouble, [] as [Value; 0]);
}

#[test]
fn a_name_stays_text_in_the_page() {
    let mut line = peak(&heap(&[(HOSTILE, 5)]));
    line["path"] = json!(HOSTILE);
    line["holdings"]["owners"][0]["file"] = json!(HOSTILE);
    let folder = Folder::with(story(&[line]).ended());
    let Some(mut browser) = open_page(&folder) else { return };
    browser.click(".flame-bars button:last-child");
    assert_contains(browser.texts("h2")[0].as_str().unwrap(), "</script><img src=x");
    assert_contains(browser.texts(".flame-detail")[0].as_str().unwrap(), "</script><img src=x");
    assert_eq!(browser.eval("[window.ran, document.images.length]"), json!([null, 0]));
    assert_eq!(browser.trouble, [] as [Value; 0]);
}
