//! Every command, on a space that no part of memtrace has heard of.

use memtrace::{Space, resource_scope};
use serde_json::json;
use test_support::{MIB, isolated_with};

use crate::html::chart;
use crate::support::{Folder, assert_contains, pluck};

/// Records 60 steps whose `forward` takes a MiB for each token, and keeps `kept` bytes.
fn record(folder: &Folder, name: &str, kept: u64, is_refused: bool) {
    isolated_with(&[("MEMTRACE_RECORD", folder.path(name).to_str().unwrap())], || {
        let _memtrace = memtrace::init();
        let pages = Space::new("pages").with_total(1024 * MIB).inside("cuda:0");
        pages.set_reserved(512 * MIB);
        for step in 1..=60 {
            let tokens = 1 + step % 8;
            let _step = resource_scope!("step", fields(tokens));
            resource_scope!("forward", {
                pages.allocated(0, tokens * MIB);
                pages.allocated(step, kept);
            });
            pages.freed(0);
        }
        if is_refused {
            resource_scope!("last", { pages.refused(2048 * MIB) });
        }
    });
}

#[test]
fn a_space_has_a_peak_a_leak_a_graph_a_chart_and_a_place_in_a_diff() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", MIB, false);
    record(&folder, "base.jsonl", 0, false);
    let run = folder.summary();
    let (peak, leak) = (&run["peaks"][0], &run["leaks"][0]);
    let figures = json!([
        peak["resource"],
        peak["device"],
        peak["inside"],
        peak["bytes"],
        peak["limit_bytes"]
    ]);
    assert_eq!(figures, json!(["space", "pages", "cuda:0", 65 * MIB, 1024 * MIB]));
    assert_eq!(peak["beside"]["pool_cache_bytes"], (512 - 65) * MIB);
    assert_eq!(pluck(&peak["owners"], "path"), json!(["step/forward"]));
    assert_eq!(json!([leak["device"], leak["bytes_per_call"]]), json!(["pages", MIB]));

    let graph = folder.run("flame run.jsonl --device pages -o -").quiet().stdout;
    assert_eq!(graph, format!("step;forward {}\n", 65 * MIB));
    assert_contains(&folder.run("flame run.jsonl --leak -o -").quiet().stdout, "step;forward ");
    assert_eq!(chart(&folder, "run.jsonl").1["lines"][0]["label"], "pages");
    assert_contains(
        &folder.run("watch run.jsonl").quiet().stdout,
        "LEAK step: pages +1.00 MiB a call",
    );
    let diff = folder.run("diff base.jsonl run.jsonl");
    diff.assert_line("(process) pages peak 8.00 MiB 65.0 MiB +712.5% FAIL");
    assert_contains(&diff.stdout, "FAIL, new leak: LEAK step: pages");
    assert!(!folder.run("report run.jsonl").stdout.contains("VRAM"));
}

#[test]
fn fit_answers_for_a_space_and_a_refusal_there_is_a_death() {
    let folder = Folder::new();
    record(&folder, "run.jsonl", 0, true);
    let answer = folder.run("fit run.jsonl --scope step --by tokens --json").quiet().json();
    assert_eq!(json!([answer["device"], answer["largest"]]), json!(["pages", 1024]));
    let check = folder.run("report --check run.jsonl");
    assert_contains(&check.stdout, "OUT OF MEMORY on pages in last: 2.00 GiB was refused");
    assert_eq!(check.code, 1);
}
