//! A reader goes on from a checkpoint as its writer does, and survives any other.

use serde_json::{Value, from_value, json};

use super::reading::{self, Assembly, Checkpoint, Flaw};
use super::text::MAX_BYTES;
use super::writing::Findings;
use crate::analysis::run::Analysis;
use crate::analysis::timeline::drawing::{Detail, Timeline};
use crate::model::record::{CheckpointPart, Dropped, HighPoint, Record, Refusal, Sample};
use crate::model::report::Report;

const MIB: u64 = 1 << 20;

/// A call of a step that leaks on the heap and on a device, or of the hot scope inside it.
fn report(id: u64, is_step: bool, start_ns: u64, kept: u64) -> Report {
    let path = if is_step { "stép" } else { "stép/hot" };
    let devices = [json!({
        "device": "cuda:0", "vram_source": "pool", "vram_total_bytes": 1_u64 << 40,
        "vram_delta_bytes": MIB, "vram_current_bytes": kept + MIB, "vram_peak_bytes": kept + 2 * MIB,
        "vram_peak_exact": true, "synced": true,
    })];
    let delta = if is_step { MIB } else { 0 };
    let held = json!({ "own": [kept, kept / MIB, 0] });
    from_value(json!({
        "id": id, "scope": path.rsplit('/').next(), "path": path, "file": "main.rs", "line": 1,
        "thread": 1, "start_ns": start_ns, "elapsed_ns": 100 + id % 7,
        "devices": devices[..usize::from(is_step)], "fields": { "id": id },
        "heap_delta_bytes": delta, "heap_peak_delta_bytes": MIB, "heap_live_bytes": kept,
        "process_heap_entry_bytes": kept, "process_heap_bytes": kept + delta,
        "process_heap_peak_bytes": kept + MIB, "rss_bytes": kept + delta, "rss_delta_bytes": delta,
        "memory_limit_bytes": 1_u64 << 40,
        "heap_held": held, "vram_held": [{ "ordinal": 0, "held": held }],
        "resident": { "mapped": 0, "writable": kept, "malloc": { "native": kept, "retained": 0 } },
    }))
    .unwrap()
}

/// `steps` steps from the one numbered `first`, each with `hot` calls inside.
fn reports(first: u64, steps: u64, hot: u64, step_ns: u64) -> impl Iterator<Item = Report> {
    (first..first + steps).flat_map(move |step| {
        let (id, start_ns) = (step * (hot + 1), step * step_ns);
        let inner =
            (1..=hot).map(move |call| report(id + call, false, start_ns + call, step * MIB));
        inner.chain([report(id, true, start_ns, step * MIB)])
    })
}

fn findings(reports: impl Iterator<Item = Report>) -> Findings {
    let mut findings = Findings::new();
    reports.for_each(|report| findings.add(Record::Report(&report)));
    let record = json!({
        "at_ns": 5, "path": "stép", "requested_bytes": MIB,
        "holdings": {
            "resource": "heap", "bytes": MIB, "owners": [{ "path": "stép", "bytes": MIB }],
            "limit": { "bytes": 2 * MIB, "kind": "machine" },
        },
    });
    findings.add(Record::Peak(&from_value::<HighPoint>(record.clone()).unwrap()));
    findings.add(Record::Refusal(&from_value::<Refusal>(record).unwrap()));
    findings
}

fn parts(findings: &Findings, max_bytes: u64) -> Vec<CheckpointPart<'static>> {
    let (draft, mut lines) = (findings.draft(max_bytes).unwrap(), Vec::new());
    draft.write(&mut lines).unwrap();
    assert!(lines.len() as u64 == draft.bytes && draft.bytes <= max_bytes);
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

/// All that a reader makes of the parts, after a gap and before another record.
fn assemble(parts: &[CheckpointPart<'_>]) -> Vec<Result<Box<Checkpoint>, Flaw>> {
    let (mut assembly, dropped) = (Assembly::default(), Dropped::default());
    let gap = [Record::Dropped(&dropped)];
    let records = gap.into_iter().chain(parts.iter().map(Record::Checkpoint)).chain(gap);
    records.filter_map(|record| assembly.add(record)).collect()
}

fn figures(analysis: &Analysis) -> Value {
    serde_json::to_value(analysis.run(String::new())).unwrap()
}

#[test]
fn a_reader_goes_on_from_a_checkpoint_as_its_writer_does() {
    let mut writer = findings(reports(0, 100, 20, 1000));
    let mut reader = assemble(&parts(&writer, MIB)).remove(0).unwrap().analysis;
    for report in reports(100, 100, 20, 1000) {
        writer.add(Record::Report(&report));
        reader.add(Record::Report(&report));
    }
    assert_eq!(figures(&reader)["scopes"][1]["calls"], 4000);
    assert_eq!(figures(&reader), figures(&writer.analysis));
}

#[test]
fn the_checkpoint_of_a_week_is_small_and_has_all_of_its_timeline() {
    const WEEK_NS: u64 = 7 * 24 * 3600 * 1_000_000_000;
    let week = findings(reports(0, 5000, 1, WEEK_NS / 5000));
    assert!(week.draft(u64::MAX).unwrap().bytes < MIB / 2);
    for max_bytes in [MIB, 100 << 10] {
        let past = assemble(&parts(&week, max_bytes)).remove(0).unwrap().past;
        assert_eq!(past.lanes[1].bars.iter().map(|calls| calls.count).sum::<u64>(), 5000);
        let heap = &past.lines[1].points;
        assert!(heap[0].at_ns < WEEK_NS / 1000 && heap.len() > 16);
        assert_eq!(heap.iter().map(|point| point.bytes).max(), Some(5000 * MIB));
    }
    assert!(week.draft(1000).is_none());
}

#[test]
fn a_checkpoint_keeps_the_owners_of_a_whole_day_and_their_highest_moment() {
    const SECOND: u64 = 1_000_000_000;
    let mut day = Findings::new();
    for minute in 0..24 * 60 {
        let bytes = if minute == 100 { 900 * MIB } else { MIB + minute };
        let owners = [json!({ "path": format!("epoch {minute}"), "bytes": bytes })];
        let holdings = [json!({ "resource": "heap", "bytes": bytes, "owners": owners })];
        let sample = json!({ "at_ns": minute * 60 * SECOND, "holdings": holdings });
        day.add(Record::Sample(&from_value::<Sample>(sample).unwrap()));
    }
    assert!(day.draft(u64::MAX).unwrap().bytes < 64 << 10);

    let mut reader =
        Timeline::new(Detail { each: 4, all_lanes: 8, owners: 512, estimates_owners: true });
    reader.restore(&assemble(&parts(&day, MIB)).remove(0).unwrap().past);
    let heap = reader.owners(512).remove(0);
    let owner = |index: usize| &heap.names[heap.snapshots[index].portions[0].owner].path;
    let highest = heap.snapshots.iter().position(|moment| moment.bytes == 900 * MIB).unwrap();
    assert!(heap.snapshots.len() >= 64);
    assert_eq!(
        [0, highest, heap.snapshots.len() - 1].map(owner),
        ["epoch 0", "epoch 100", "epoch 1439"]
    );
}

#[test]
fn each_flaw_is_told_once() {
    let whole = parts(&findings(reports(0, 200, 1, 1000)), MIB);
    assert!(whole.len() > 3);
    let flaws = |damage: fn(&mut Vec<CheckpointPart<'static>>)| {
        let mut parts = whole.clone();
        damage(&mut parts);
        assemble(&parts).into_iter().map(Result::err).collect::<Vec<_>>()
    };
    assert_eq!(flaws(|_| {}), [None]);
    assert_eq!(flaws(|parts| drop(parts.remove(0))), [Some(Flaw::Incomplete)]);
    assert_eq!(flaws(|parts| drop(parts.remove(1))), [Some(Flaw::Incomplete)]);
    assert_eq!(flaws(|parts| drop(parts.pop())), [Some(Flaw::Incomplete)]);
    assert_eq!(flaws(|parts| parts[1].text.to_mut().push('0')), [Some(Flaw::Altered)]);
    assert_eq!(flaws(|parts| parts[0].version = 9), [Some(Flaw::Version(9))]);
    assert_eq!(flaws(|parts| parts[1].text = " ".repeat(MAX_BYTES).into()), [Some(Flaw::TooLong)]);
}

/// Where each number and each list is in `value`. Of a long list, only the ends are looked into.
fn places(value: &Value, here: &str, found: &mut Vec<String>) {
    match value {
        Value::Number(_) => found.push(here.to_owned()),
        Value::Array(items) => {
            found.push(here.to_owned());
            let is_an_end =
                |index: &usize| items.len() < 8 || *index < 2 || index + 1 == items.len();
            for index in (0..items.len()).filter(is_an_end) {
                places(&items[index], &format!("{here}/{index}"), found);
            }
        }
        Value::Object(keys) => {
            for (key, value) in keys {
                places(value, &format!("{here}/{}", key.replace('/', "~1")), found);
            }
        }
        _ => {}
    }
}

#[test]
fn no_value_in_a_checkpoint_makes_its_reader_panic() {
    let writer = findings(reports(0, 70, 5, 1000));
    let mut whole = serde_json::to_value(writer.draft(u64::MAX).unwrap()).unwrap();
    whole["past"] = serde_json::to_value(writer.timeline.past(2000)).unwrap();
    let (later, mut found): (Vec<_>, _) = (reports(70, 2, 1, 1000).collect(), Vec::new());
    places(&whole, "", &mut found);

    let (mut refused, mut accepted) = (0, 0);
    for place in found {
        let original = whole.pointer(&place).unwrap().clone();
        let hostile = match &original {
            Value::Array(items) => vec![json!([]), json!([&items[..], &items[..]].concat())],
            _ => vec![json!(0), json!(u64::MAX)],
        };
        for value in hostile.into_iter().filter(|value| *value != original) {
            *whole.pointer_mut(&place).unwrap() = value.clone();
            let Ok(checkpoint) = reading::parse(&whole.to_string()) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            let go_on = std::panic::AssertUnwindSafe(|| {
                let Checkpoint { mut analysis, past } = *checkpoint;
                let mut timeline = Timeline::new(Detail {
                    each: 4,
                    all_lanes: 8,
                    owners: 4,
                    estimates_owners: true,
                });
                timeline.restore(&past);
                drop(analysis.overview().to_string());
                for report in &later {
                    analysis.add(Record::Report(report));
                    timeline.add(Record::Report(report));
                }
                let run = analysis.run(String::new());
                drop((run.overview.to_string(), run.last_moments(), timeline.past(1000)));
            });
            assert!(std::panic::catch_unwind(go_on).is_ok(), "{place} = {value}");
        }
        *whole.pointer_mut(&place).unwrap() = original;
    }
    assert!(refused > 20 && accepted > 20, "{refused} refused, {accepted} accepted");
}
