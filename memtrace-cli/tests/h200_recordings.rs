//! What the first release recorded on a real card opens whole, in every command.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Output};

use flate2::read::GzDecoder;
use memtrace_format::units::Bytes;
use serde_json::Value;
use test_support::MIB;

const RECORDINGS: [&str; 4] = ["healthy", "leak", "oom", "sweep"];

fn file(name: &str) -> String {
    format!("{}/tests/fixtures/h200/recording-{name}.jsonl.gz", env!("CARGO_MANIFEST_DIR"))
}

fn run(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_memtrace")).args(arguments).output().unwrap()
}

/// What a command prints, which must succeed without a warning.
#[track_caller]
fn printed(arguments: &[&str]) -> String {
    let Output { status, stdout, stderr } = run(arguments);
    assert_eq!((status.code(), &*String::from_utf8_lossy(&stderr)), (Some(0), ""), "{arguments:?}");
    String::from_utf8(stdout).unwrap()
}

fn summary(name: &str) -> Value {
    serde_json::from_str::<Value>(&printed(&["report", "--json", &file(name)])).unwrap()["runs"][0]
        .take()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The recording's reports, read without any of memtrace's code.
fn reports(name: &str) -> Vec<Value> {
    let lines = BufReader::new(GzDecoder::new(File::open(file(name)).unwrap())).lines();
    let records = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let reports: Vec<_> = records.filter(|record| record["type"] == "scope").collect();
    assert!(reports.len() > 50, "{name} has only {} reports", reports.len());
    reports
}

/// What the calls of one path add up to.
#[derive(Debug, Default, PartialEq)]
struct Totals {
    calls: u64,
    total_ns: u64,
    heap_peak: u64,
    vram_peak: u64,
}

fn add_up<'a>(reports: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Totals> {
    let mut paths = BTreeMap::<_, Totals>::new();
    for report in reports {
        let totals = paths.entry(report["path"].as_str().unwrap().to_owned()).or_default();
        totals.calls += 1;
        totals.total_ns += number(&report["elapsed_ns"]);
        totals.heap_peak = totals.heap_peak.max(number(&report["heap_peak_delta_bytes"]));
        totals.vram_peak = totals.vram_peak.max(number(&report["devices"][0]["vram_peak_bytes"]));
    }
    paths
}

fn scope_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

#[test]
fn the_json_has_every_call_and_peak() {
    for name in RECORDINGS {
        let (summary, reports) = (summary(name), reports(name));
        let rows = list(&summary["scopes"]).iter().map(|row| {
            let totals = Totals {
                calls: number(&row["calls"]),
                total_ns: number(&row["total_ns"]),
                heap_peak: number(&row["heap_peak_delta_bytes"]),
                vram_peak: number(&row["vram_peak_bytes"]),
            };
            (row["path"].as_str().unwrap().to_owned(), totals)
        });
        assert_eq!(rows.collect::<BTreeMap<_, _>>(), add_up(&reports), "{name}");

        for (resource, key) in
            [("vram", "/devices/0/vram_peak_bytes"), ("heap", "/process_heap_peak_bytes")]
        {
            let highest = reports.iter().map(|report| number(report.pointer(key).unwrap())).max();
            let memory = list(&summary["memory"]).iter().find(|it| it["resource"] == resource);
            assert_eq!(memory.unwrap()["peak_bytes"].as_u64(), highest, "{name}: {resource}");
        }

        assert_eq!(summary["ended"], true, "{name}");
        assert!(list(&summary["open"]).is_empty(), "{name}");
        for loss in ["damaged_lines", "dropped_bytes", "unfollowed_calls", "overflow_reports"] {
            assert_eq!(summary[loss], 0, "{name}: {loss}");
        }
    }
}

#[test]
fn the_table_has_a_row_for_every_path_with_its_calls_and_peaks() {
    for name in RECORDINGS {
        let table = printed(&["report", &file(name)]);
        for (path, totals) in add_up(&reports(name)) {
            let start = [scope_of(&path), &totals.calls.to_string()].map(str::to_owned);
            let peaks =
                [totals.heap_peak, totals.vram_peak].map(|peak| format!(" {}", Bytes(peak)));
            let is_its_row = |line: &str| {
                line.split_whitespace().take(2).eq(&start)
                    && peaks.iter().all(|peak| line.contains(peak))
            };
            assert!(table.lines().any(is_its_row), "no {path} with {totals:?} in\n{table}");
        }
    }
}

#[test]
fn the_page_has_a_row_for_every_path_with_its_calls_and_peaks() {
    for name in RECORDINGS {
        let page = printed(&["report", "--html", "-", &file(name)]);
        let rows: Vec<_> = page.split("<tr").filter_map(|it| it.split_once("</tr>")).collect();
        for (path, totals) in add_up(&reports(name)) {
            let cells = [totals.calls, totals.total_ns, totals.heap_peak, totals.vram_peak]
                .map(|value| format!(r#"data-value="{value}""#));
            let is_its_row = |row: &str| {
                row.contains(&format!(">{}</th>", scope_of(&path)))
                    && cells.iter().all(|cell| row.contains(cell))
            };
            assert!(rows.iter().any(|(row, _)| is_its_row(row)), "{name}: no {path}, {totals:?}");
        }
    }
}

#[test]
fn the_trace_has_a_slice_for_every_call() {
    for name in RECORDINGS {
        let trace: Value =
            serde_json::from_str(&printed(&["trace", &file(name), "-o", "-"])).unwrap();
        let slices = list(&trace["traceEvents"]).iter().filter(|event| event["ph"] == "X");
        assert_eq!(add_up(slices.map(|slice| &slice["args"])), add_up(&reports(name)), "{name}");
    }
}

#[test]
fn a_recording_is_no_worse_than_itself_in_any_path() {
    for name in RECORDINGS {
        let diff = printed(&["diff", &file(name), &file(name)]);
        for (path, totals) in add_up(&reports(name)) {
            let is_its_row = |line: &str| {
                line.split_whitespace().next() == Some(&path)
                    && line.matches(&Bytes(totals.vram_peak).to_string()).count() == 2
            };
            assert!(diff.lines().any(is_its_row), "no {path} with {totals:?} in\n{diff}");
        }
    }
}

#[test]
fn the_run_that_keeps_its_losses_leaks_313_mib_of_vram_a_step() {
    let summary = summary("leak");
    let is_the_leak = |leak: &Value| {
        (leak["path"] == "train_step" && leak["resource"] == "vram" && leak["device"] == "cuda:0")
            && number(&leak["bytes_per_call"]).abs_diff(313 * MIB) < MIB
    };
    let leaks = &summary["leaks"];
    assert!(matches!(list(leaks), [leak] if is_the_leak(leak)), "{leaks:#}");
    assert!(printed(&["report", &file("leak")]).contains("with it: heap +106 KiB a call"));
    assert_eq!(run(&["diff", &file("healthy"), &file("leak")]).status.code(), Some(1));
}

#[test]
fn the_healthy_run_gets_no_verdict() {
    assert_eq!(summary("healthy")["leaks"], Value::Array(Vec::new()));
}
