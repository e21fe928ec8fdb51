//! Recordings of formats 2 and 3 with every type of record, which every later release must open whole.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use test_support::MIB;

use crate::support::{Folder, assert_contains, pluck};

const STEPS: u64 = 400;
const SPIKE: u64 = 900 * MIB;

/// Checks for all that the job below did, most of which only the checkpoint has.
fn assert_is_read_whole(recording: &str) {
    let kind = |line| serde_json::from_str::<Value>(line).unwrap()["type"].as_str().unwrap().into();
    let mut types: BTreeSet<String> = recording.lines().map(kind).collect();
    let is_new = ["fact", "history", "site"].map(|kind| types.remove(kind));
    assert_eq!(is_new, [recording.contains(r#""format":3"#); 3]);
    assert_eq!(
        Vec::from_iter(types).join(" "),
        "checkpoint close device_time dropped end header open out_of_memory peak sample scope"
    );
    let is_of_the_load = |line: &Value| line["type"] == "scope" && line["path"] == "load";
    assert!(
        !test_support::lines_of(recording).iter().any(is_of_the_load),
        "the cap has removed the beginning"
    );

    let folder = Folder::with(recording);
    let run = folder.summary();
    let whole = json!([run["ended"], run["partial"], run["damaged_lines"], run["open"]]);
    assert_eq!(whole, json!([true, false, 0, []]));
    assert_eq!(pluck(&run["scopes"], "path"), json!(["load", "step", "step/forward"]));
    assert_eq!(pluck(&run["scopes"], "calls"), json!([1, STEPS, STEPS]));
    assert_eq!(pluck(&run["scopes"], "device_timed_reports"), json!([0, STEPS, 0]));
    assert_eq!(run["scopes"][0]["heap_peak_delta_bytes"], SPIKE);

    let leak = &run["leaks"][0];
    let rate = leak["bytes_per_call"].as_u64().unwrap();
    assert!(leak["resource"] == "heap" && rate.abs_diff(MIB) < MIB / 50, "{leak}");
    assert_eq!(leak["still_live"][0]["path"], "step/forward");
    let heap = run["peaks"].as_array().unwrap().iter().find(|peak| peak["resource"] == "heap");
    let owner = &heap.unwrap()["owners"][0];
    assert_eq!(json!([owner["path"], owner["bytes"]]), json!(["load", SPIKE]));
    assert_eq!(pluck(&run["out_of_memory"], "fields"), json!([{ "shard": 7 }]));
    let trace = folder.run("trace run.jsonl -o -").stdout;
    assert_contains(
        &trace,
        if is_new[0] { "heap held by step/forward" } else { r#""name":"load (merged)""# },
    );
}

#[test]
fn the_fixtures_are_read_whole() {
    for fixture in ["format-2.jsonl", "format-2-checkpoint-1.jsonl", "format-3.jsonl"] {
        assert_is_read_whole(
            &std::fs::read_to_string(format!("tests/fixtures/{fixture}")).unwrap(),
        );
    }
}

#[test]
fn a_changed_digit_in_a_checkpoint_of_version_1_is_found() {
    let recording =
        include_str!("../fixtures/format-2.jsonl").replacen("calls\\\":", "calls\\\":1", 1);
    assert_contains(
        &Folder::with(recording).run("report run.jsonl").stderr,
        "does not match its checksum",
    );
}

#[test]
#[cfg(all(target_os = "linux", feature = "cuda"))]
fn a_fresh_recording_of_the_fixtures_job_is_read_whole() {
    use std::hint::black_box;

    use cuda_tests::StandIn;
    use cuda_tests::client::Gpu;
    use memtrace::layer::Recorder;
    use memtrace::resource_scope;
    use tracing_subscriber::filter::LevelFilter;
    use tracing_subscriber::prelude::*;

    let block = |bytes: u64| black_box(Vec::<u8>::with_capacity(bytes as usize));
    StandIn::new("").with_cupti().run(|| {
        let folder = Folder::new();
        let recorder = Recorder::new(folder.path("run.jsonl")).with_max_bytes(MIB / 4);
        tracing_subscriber::registry().with(LevelFilter::INFO).with(recorder.clone()).init();
        let (gpu, _weights) = resource_scope!("load", fields(shard = 7), {
            drop(block(SPIKE));
            assert!(Vec::<u8>::new().try_reserve_exact(1 << 60).is_err());
            let gpu = Gpu::open(0);
            let weights = gpu.alloc(64);
            (gpu, weights)
        });
        for step in 0..STEPS {
            let _step = resource_scope!("step", sync = deferred, fields(step));
            resource_scope!("forward", {
                drop(gpu.alloc(8));
                std::mem::forget(block(MIB));
            });
            resource_scope!("detail", level = "trace", {});
        }
        recorder.finish();

        assert_is_read_whole(&folder.read("run.jsonl"));
    });
}
