//! Frameworks' caches, and calls that are refused memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memtrace::{Probe, ProbeError, Reading, resource_scope};
use serde_json::json;
use test_support::{GIB, MIB, isolated_with};

use crate::support::{Folder, assert_contains};

static RESERVED: AtomicU64 = AtomicU64::new(GIB);

/// A framework with 1 GiB in use.
struct Framework(&'static str);

impl Probe for Framework {
    fn name(&self) -> &str {
        self.0
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        Ok(Reading::new(GIB).with_reserved(RESERVED.load(Relaxed)).with_total(16 * GIB))
    }
}

/// Runs a program in a process of its own, which records to this file.
pub fn record(folder: &Folder, name: &str, program: impl FnOnce()) {
    isolated_with(&[("MEMTRACE_RECORD", folder.path(name).to_str().unwrap())], || {
        let _memtrace = memtrace::init();
        program();
    });
}

/// 300 calls with ever more tokens, each of which adds to the cache what `growth` says.
pub fn serve(device: &'static str, growth: impl Fn(u64) -> u64) {
    memtrace::register_probe(Framework(device));
    for tokens in 100..400_u64 {
        resource_scope!("forward", fields(tokens), { RESERVED.fetch_add(growth(tokens), Relaxed) });
    }
}

/// One batch in seven is padded to a long input, and is refused.
pub fn pad_some_batches() {
    for batch in 0..280_usize {
        let is_padded = batch % 7 == 3;
        let tokens = if is_padded { 4000 + batch } else { 100 + batch };
        let _embed = resource_scope!("embed", fields(tokens));
        let mut scores = Vec::<u8>::new();
        // No machine has room for a padded one.
        let bytes = tokens * tokens * if is_padded { 1 << 30 } else { 256 };
        assert_eq!(scores.try_reserve_exact(bytes).is_err(), is_padded);
        std::hint::black_box(scores);
    }
}

#[test]
fn a_cache_that_grows_behind_flat_use_gets_a_verdict_in_every_command() {
    let folder = Folder::new();
    record(&folder, "base.jsonl", || serve("gpu:0", |_| 0));
    record(&folder, "run.jsonl", || serve("gpu:0", |tokens| tokens * 200_000));
    let leak = &folder.summary()["leaks"][0];
    assert_eq!(json!([leak["cause"], leak["device"]]), json!(["cache", "gpu:0"]));

    let report = folder.run("report run.jsonl").quiet().stdout;
    assert_contains(&report, "6.2% of 16.0 GiB, 14.9 GiB reserved (93.4%)");
    assert_contains(&report.replace("\n     ", " "), "tokens grew with it, from 100 to 399");
    assert_contains(&folder.run("watch run.jsonl").quiet().stdout, "14.9 GiB reserved");
    let diff = folder.run("diff base.jsonl run.jsonl");
    assert_contains(&diff.stdout, "reserved");
    assert_eq!(diff.code, 1);
}

#[test]
fn an_arena_that_grew_once_gets_a_note_and_on_the_host_goes_by_its_own_name() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", || serve("cpu:ort", |tokens| u64::from(tokens == 150) * 3 * GIB));
    let report = folder.run("report run.jsonl").quiet().stdout;
    assert_contains(&report, "note: cpu:ort keeps 4.00 GiB reserved, with 1.00 GiB in use");
    assert!(!report.contains("LEAK") && !report.contains("VRAM"), "{report}");
}

#[test]
fn refusals_are_counted_with_the_field_that_sets_them_apart() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", pad_some_batches);
    let refusals = &folder.summary()["out_of_memory"][0];
    assert_eq!(json!([refusals["count"], refusals["recovered"]]), json!([40, true]));
    assert_contains(
        &folder.run("report run.jsonl").quiet().stdout.replace("\n     ", " "),
        "in 40 of 280 calls of embed, all with tokens 4003 to 4276 (others: 100 to 379)",
    );
}

#[test]
fn a_refusal_says_whether_the_memory_was_in_use_or_only_cached() {
    let folder = Folder::new();
    for (name, in_use) in [("cached", 100 * MIB), ("in_use", 990 * MIB)] {
        record(&folder, name, || {
            let pool = memtrace::Space::new("pool").with_total(1000 * MIB);
            pool.set_reserved(1000 * MIB);
            pool.allocated(0, in_use);
            resource_scope!("step", { pool.refused(50 * MIB) });
        });
    }
    assert_contains(
        &folder.run("report cached").stdout,
        "900 MiB was free, but cached or in pieces",
    );
    assert_contains(
        &folder.run("report in_use").stdout,
        "the memory was in use: only 10.0 MiB was cached",
    );
}
