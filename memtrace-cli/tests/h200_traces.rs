//! candle's calls on an H200, played under `init` and recorded, and then read by `memtrace report`.

#![cfg(all(target_os = "linux", feature = "cuda"))]

use std::path::Path;
use std::process::Command;

use cuda_tests::StandIn;
use cuda_tests::client::context;
use cuda_tests::trace::{self, Line, Moment, Sum};
use memtrace::resource_scope;
use serde_json::{Value, json};

const CARD_BYTES: u64 = 150_109_880_320;

struct Played {
    sum: Sum,
    /// What the program printed.
    summary: String,
    report: String,
    /// The run, in `report --json`.
    json: Value,
}

fn play(name: &str) -> Played {
    let (directory, lines) = (tempfile::tempdir().unwrap(), trace::load(name));
    let recording = directory.path().join("run.jsonl");
    let stand_in = StandIn::new("context=524MiB").with_cupti().with_nvml();
    let stand_in =
        stand_in.env("MEMTRACE_RECORD", recording.to_str().unwrap()).env("RUST_LOG", "warn");
    let child = stand_in.run(|| {
        // A child exits without dropping what the test made before its scenario.
        std::fs::remove_dir(directory.path()).unwrap();
        let _memtrace = memtrace::init();
        context::open_primary(0).unwrap();
        let mut guards = Vec::new();
        trace::play(&lines, |line| match line {
            Line::Open { name } => guards.push(resource_scope!(name)),
            Line::Close { .. } => drop(guards.pop()),
            Line::Call(_) | Line::Mark { .. } => {}
        });
    });
    let json: Value = serde_json::from_str(&report(&recording, &["--json"])).unwrap();
    let (sum, report) = (Sum::of(&lines), report(&recording, &[]));
    Played { sum, summary: child.stderr, report, json: json["runs"][0].clone() }
}

fn report(recording: &Path, options: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_memtrace"));
    let output = command.arg("report").arg(recording).args(options).output().unwrap();
    assert!(output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The one entry for VRAM in a list, whose limit is the card.
fn on_the_card(list: &Value) -> &Value {
    let entries: Vec<_> =
        list.as_array().unwrap().iter().filter(|it| it["resource"] == "vram").collect();
    let [entry] = entries[..] else { panic!("expected one for VRAM in {list:#}") };
    assert_eq!([&entry["limit_bytes"], &entry["limit_kind"]], [&json!(CARD_BYTES), &json!("card")]);
    entry
}

fn moment(entry: &Value, bytes_key: &str) -> Moment {
    let path = |of: &Value| of["path"].as_str().unwrap().to_owned();
    let owners = entry["owners"].as_array().unwrap().iter();
    Moment {
        path: path(entry),
        bytes: entry[bytes_key].as_u64().unwrap(),
        owners: owners.map(|owner| (path(owner), owner["bytes"].as_u64().unwrap())).collect(),
    }
}

/// The line that starts with `heading` and the indented ones below it, as words.
fn block(text: &str, heading: &str) -> String {
    assert_eq!(text.matches(heading).count(), 1, "{text}");
    let mut lines = text.lines().skip_while(|line| !line.starts_with(heading));
    let lines = lines.next().into_iter().chain(lines.take_while(|line| line.starts_with(' ')));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_leaks_peak_and_its_owners_are_the_traces() {
    let Played { sum, summary, report, json } = play("candle-leak");
    assert_eq!(moment(on_the_card(&json["peaks"]), "bytes"), sum.peak);
    assert_eq!(json["out_of_memory"], json!([]));
    let peak = block(&summary, "PEAK");
    assert!(peak.contains("2.07 GiB") && peak.contains("in train_step/backward"), "{peak}");
    assert_eq!(block(&report, "PEAK"), peak);
}

#[test]
fn the_deaths_peak_refusal_and_owners_are_the_traces() {
    let Played { sum, summary, report, json } = play("candle-oom");
    assert_eq!(moment(on_the_card(&json["peaks"]), "bytes"), sum.peak);
    let death = on_the_card(&json["out_of_memory"]);
    let requested_bytes = death["requested_bytes"].as_u64().unwrap();
    assert_eq!(Some((requested_bytes, moment(death, "in_use_bytes"))), sum.refusal);
    assert_eq!(death["recovered"], false);

    let alarm = block(&summary, "OUT OF MEMORY");
    for part in [
        "on cuda:0 in train_step/backward: 1.50 GiB was refused",
        "a limit of 140 GiB, set by the card",
        "train_step/forward/attention",
    ] {
        assert!(alarm.contains(part), "no {part:?} in {alarm}");
    }
    assert_eq!(block(&report, "OUT OF MEMORY"), alarm);
}
