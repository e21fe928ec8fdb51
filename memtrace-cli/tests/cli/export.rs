//! `memtrace export`.

use std::collections::BTreeMap;
use std::io::Read;

use memtrace::resource_scope;
use serde_json::{Value, json};
use test_support::GIB;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::{Folder, Story, assert_contains, device};

type Row = BTreeMap<String, String>;

/// The reader refuses rows of unequal length.
fn rows(text: &str) -> Vec<Row> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let columns = reader.headers().unwrap().len();
    let rows: Vec<Row> = reader.deserialize().map(Result::unwrap).collect();
    assert!(rows.iter().all(|row| row.len() == columns), "two columns share a name:\n{text}");
    rows
}

fn exported(recording: &str) -> Vec<Row> {
    rows(&Folder::with(recording).run("export run.jsonl -o -").quiet().stdout)
}

fn with_fields(calls: impl IntoIterator<Item = Value>) -> String {
    let mut story = Story::new();
    for fields in calls {
        story.enter("step").leave_with(&json!({ "fields": fields }));
    }
    story.ended()
}

/// Checks each key of each report against its row, with none of the command's code.
fn assert_nothing_is_left_out(recording: &str, reports: impl Iterator<Item = Value>) {
    let reports: Vec<_> = reports.collect();
    let rows = exported(recording);
    assert!(!rows.is_empty() && rows.len() == reports.len());
    for (report, row) in reports.iter().zip(rows) {
        let parts = [report, &report["devices"][0], &report["fields"]];
        for (key, value) in parts.into_iter().filter_map(Value::as_object).flatten() {
            if !["type", "devices", "fields", "resident"].contains(&key.as_str()) {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                assert_eq!(row.get(key), Some(&text), "{key}");
            }
        }
    }
}

#[test]
fn every_figure_and_field_of_a_real_card_is_in_its_own_column() {
    let packed = include_bytes!("../fixtures/h200/recording-sweep.jsonl.gz");
    let mut recording = String::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut recording).unwrap();
    let reports =
        test_support::lines_of(&recording).into_iter().filter(|line| line["type"] == "scope");
    assert_nothing_is_left_out(&recording, reports);
}

#[test]
fn every_figure_that_the_recorder_writes_today_is_in_its_own_column() {
    let folder = Folder::new();
    let (recorder, collector) = (
        memtrace::layer::Recorder::new(folder.path("run.jsonl")),
        memtrace::layer::Collector::new(),
    );
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(recorder).with(collector.clone()),
        || {
            for batch in [1, 2] {
                resource_scope!("step", fields(batch, shift = -0.5), { drop(vec![1_u8; 1 << 20]) });
            }
        },
    );
    assert_nothing_is_left_out(
        &folder.read("run.jsonl"),
        collector.reports().iter().map(|it| json!(it)),
    );
}

#[test]
fn a_field_that_only_the_last_call_has_gets_a_column_even_from_a_pipe() {
    let recording = with_fields([json!({ "batch": 4 }), json!({}), json!({ "loss": -0.25 })]);
    let rows = rows(&Folder::new().pipe("export - -o -", recording.as_bytes()).quiet().stdout);
    let column = |name: &str| rows.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(column("batch"), ["4", "", ""]);
    assert_eq!(column("loss"), ["", "", "-0.25"]);
    assert_eq!(column("vram_peak_bytes"), ["", "", ""]);
    assert_eq!(column("is_async"), ["false"; 3]);
}

#[test]
fn a_field_named_as_a_figure_does_not_replace_it() {
    let row = exported(&with_fields([json!({ "line": 70, "fields.line": 71 })])).remove(0);
    assert_eq!([&row["line"], &row["fields.line"], &row["fields.fields.line"]], ["1", "70", "71"]);
}

#[test]
fn text_never_becomes_a_formula_and_numbers_stay_numbers() {
    let cases = [
        (json!("=1+1"), "'=1+1"),
        (json!("+A1"), "'+A1"),
        (json!("-2+3"), "'-2+3"),
        (json!("-inf"), "'-inf"),
        (json!("@SUM(A1)"), "'@SUM(A1)"),
        (json!("  =A1"), "'  =A1"),
        (json!("\t1"), "'\t1"),
        (json!("＝A1"), "'＝A1"),
        (json!("'quoted"), "''quoted"),
        (json!("a,\"b\"\n=c"), "a,\"b\"\n=c"),
        (json!("\u{1b}[31m\0"), r"\u{1b}[31m\u{0}"),
        (json!("-1.5e-3"), "-1.5e-3"),
        (json!(-7), "-7"),
        (json!(u64::MAX), "18446744073709551615"),
    ];
    let rows = exported(&with_fields(cases.iter().map(|(value, _)| json!({ "note": value }))));
    let cells: Vec<_> = rows.iter().map(|row| row["note"].as_str()).collect();
    assert_eq!(cells, cases.map(|(_, cell)| cell));

    let row =
        exported(&Story::new().enter("=A1").leave_with(&json!({"fields": {"=B1": 2}})).ended());
    assert_eq!([&row[0]["path"], &row[0]["fields.=B1"]], ["'=A1", "2"]);
}

#[test]
fn with_several_devices_the_fullest_has_the_plain_columns_and_each_has_its_own() {
    let [first, mut second] = [device(2 * GIB, 8 * GIB, true), device(GIB, 2 * GIB, true)]
        .map(|it| it["devices"][0].clone());
    second["device"] = json!("cuda:1");
    let recording =
        Story::new().enter("step").leave_with(&json!({ "devices": [first, second] })).ended();
    let row = exported(&recording).remove(0);
    assert_eq!([&row["device"], &row["vram_peak_pct"]], ["cuda:1", "50.0"]);
    assert_eq!(row["devices.cuda:0.vram_peak_bytes"], (2 * GIB).to_string());
    assert_eq!(row["devices.cuda:1.vram_peak_bytes"], GIB.to_string());
}

#[test]
fn a_device_time_that_comes_later_joins_its_call() {
    let time = |id: u64| {
        json!({
            "type": "device_time", "id": id, "scope": "step", "path": "step", "device": "cuda:0",
            "start_ns": 0, "device_elapsed_ns": 500 + id,
        })
    };
    let mut story = Story::new();
    (0..3).for_each(|_| _ = story.enter("step").leave_with(&device(GIB, 8 * GIB, true)));
    story.line(&time(1)).line(&time(3)).line(&time(9));
    let ran = Folder::with(story.ended()).run("export run.jsonl -o -");
    let times: Vec<_> =
        rows(&ran.stdout).iter().map(|row| row["device_elapsed_ns"].clone()).collect();
    assert_eq!(times, ["501", "", "503"]);
    assert_contains(&ran.stderr, "left out 1 device time");
}

#[test]
fn ranks_share_one_table_and_can_be_told_apart() {
    let folder = Folder::new();
    for rank in [0, 1] {
        folder.write(&format!("{rank}.jsonl"), Story::of_rank(rank).enter("step").leave().ended());
    }
    folder.run("export 0.jsonl 1.jsonl -o out.csv").quiet();
    let rows = rows(&folder.read("out.csv"));
    let origins: Vec<_> = rows.iter().map(|row| [&row["recording"], &row["rank"]]).collect();
    assert_eq!(origins, [["0.jsonl", "0"], ["1.jsonl", "1"]]);
}

#[test]
fn only_a_file_that_is_not_ascii_starts_with_a_byte_order_mark() {
    for (name, start) in [("step", "recording,"), ("étape", "\u{feff}recording,")] {
        let folder = Folder::with(Story::new().enter(name).leave().ended());
        folder.run("export run.jsonl -o out.csv").quiet();
        assert!(folder.read("out.csv").starts_with(start));
        assert!(folder.run("export run.jsonl -o -").stdout.starts_with("recording,"));
    }
}

#[test]
fn a_failure_overwrites_nothing() {
    let recording = Story::training(2, 0, 0).ended();
    let folder = Folder::with(&recording);
    folder.write("out.csv", "earlier");
    folder.run("export run.jsonl -o run.jsonl").assert_error("would be overwritten");
    folder.run("export run.jsonl missing.jsonl -o out.csv").assert_error("missing.jsonl");
    folder.run("export - - -o out.csv").assert_error("can be read once");
    folder.run("export run.jsonl -o nowhere/out.csv").assert_error("cannot write nowhere/out.csv");
    assert_eq!([folder.read("run.jsonl"), folder.read("out.csv")], [&recording, "earlier"]);
}

#[test]
fn names_without_end_are_refused() {
    let recording = with_fields((0..20).map(|call| json!({ format!("{call:060000}"): 1 })));
    Folder::with(recording).run("export run.jsonl -o -").assert_error("too many different names");
}

#[test]
fn a_capped_recording_says_that_older_calls_are_missing() {
    let mut story = Story::new();
    story
        .line(&json!({ "type": "dropped", "bytes": 2048, "unwritten_bytes": 99 }))
        .enter("step")
        .leave();
    let ran = Folder::with(story.ended()).run("export run.jsonl -o -");
    assert_eq!((ran.code, rows(&ran.stdout).len()), (0, 1));
    assert_contains(&ran.stderr, "run.jsonl: older calls have no rows: 2.00 KiB was dropped");
    assert_contains(&ran.stderr, "some calls have no rows: 99 B could not be written");
}

#[test]
fn a_reader_that_goes_away_is_no_error() {
    let folder = Folder::with(Story::training(1000, 0, 0).ended());
    let mut child = folder.command("export run.jsonl -o -").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}
