//! Several types' `forward`, in the commands that take or give a path.

use std::hint::black_box;

use memtrace::layer::Recorder;
use memtrace::{resource_scope, track_resources};
use serde_json::json;
use test_support::{MIB, isolated};
use tracing_subscriber::prelude::*;

use crate::support::{Folder, assert_contains, pluck};

struct Attention(usize);
struct Mlp(usize);

impl Attention {
    #[track_resources]
    fn forward(&self) {
        black_box(Vec::<u8>::with_capacity(self.0 << 23));
    }
}

impl Mlp {
    #[track_resources]
    fn forward(&self) {
        black_box(Vec::<u8>::with_capacity(self.0 << 22));
    }
}

fn record_a_sweep() -> Folder {
    let folder = Folder::new();
    let recorder = Recorder::new(folder.path("run.jsonl"));
    tracing_subscriber::registry().with(recorder.clone()).init();
    for batch in 1..=8 {
        let _step = resource_scope!("step", fields(batch));
        Attention(batch).forward();
        Mlp(batch).forward();
    }
    recorder.finish();
    folder
}

#[test]
fn fit_takes_and_gives_the_paths_that_the_report_shows() {
    isolated(|| {
        let folder = record_a_sweep();
        let fit = |file, scope| {
            format!("fit {file} --json --by batch --resource heap --limit 812MiB --scope {scope}")
        };
        let answer = |scope| folder.run(&fit("run.jsonl", scope)).json();
        let [attention, mlp] = ["step/Attention::forward", "step/Mlp::forward"];
        for (scope, each) in [(attention, 8 * MIB), (mlp, 4 * MIB)] {
            let largest = answer(scope)["largest"].as_u64().unwrap();
            assert!((790 * MIB..812 * MIB).contains(&(largest * each)), "{scope}: {largest}");
        }
        assert_eq!(pluck(&answer("step")["owners"], "path"), json!([attention, mlp]));

        folder.run(&fit("run.jsonl", "step/forward")).assert_error(attention);
        let piped = folder.pipe(&fit("-", attention), folder.read("run.jsonl").as_bytes());
        piped.assert_error("save the recording as a file");
    });
}

#[test]
fn export_gives_each_method_its_type() {
    isolated(|| {
        let folder = record_a_sweep();
        folder.run("export run.jsonl -o run.csv").quiet();
        let table = folder.read("run.csv");
        assert_contains(&table, ",self_type,");
        let calls = |name| table.matches(&format!(",cli::methods::{name},")).count();
        assert_eq!([calls("Attention"), calls("Mlp")], [8, 8]);
    });
}
