//! A filter that keeps scopes from the layers that add them up.

use memtrace::layer::{Console, Recorder, Spans, Summary};
use memtrace::resource_scope;
use test_support::{Finished, isolated, isolated_with};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

fn steps() {
    for _ in 0..3 {
        resource_scope!("step", { resource_scope!("detail", level = "debug", {}) });
    }
}

fn warnings(child: &Finished) -> usize {
    child.lines_with("add `memtrace=trace` to it").len()
}

fn under_a_global(filter: &str) {
    let directory = tempfile::tempdir().unwrap();
    let recorder = Recorder::new(directory.path().join("run.jsonl"));
    let layers = tracing_subscriber::registry().with(Summary::new()).with(recorder);
    layers.with(EnvFilter::new(filter)).init();
    steps();
}

#[test]
fn a_global_filter_that_leaves_memtrace_out_gets_one_warning() {
    // A span's directive makes the filter decide event by event.
    let filters = ["my_app=debug", "warn", "my_app[request]=debug", "info", "warn,memtrace=trace"];
    let children = filters.map(|filter| isolated(|| under_a_global(filter)));
    assert_eq!(children.each_ref().map(warnings), [1, 1, 1, 0, 0]);
}

#[test]
fn so_does_the_builders_layer_and_a_span_whose_event_is_filtered() {
    let built = isolated(|| {
        let (layer, _guard) = memtrace::builder().build();
        tracing_subscriber::registry().with(EnvFilter::new("my_app=info")).with(layer).init();
        steps();
    });
    let span = isolated(|| {
        let layers = tracing_subscriber::registry().with(Spans::new("model")).with(Summary::new());
        layers.with(EnvFilter::new("info,model=trace")).init();
        tracing::trace_span!(target: "model", "layer").in_scope(|| ());
    });
    assert_eq!([&built, &span].map(warnings), [1, 1]);
}

#[test]
fn a_filter_that_loses_no_figures_gets_none() {
    let on_another_layer = isolated(|| {
        let logged = fmt::layer().with_filter(EnvFilter::new("my_app=debug"));
        tracing_subscriber::registry().with(logged).with(Summary::new()).init();
        steps();
    });
    let on_a_console = isolated(|| {
        tracing_subscriber::registry().with(Console::new()).with(EnvFilter::new("warn")).init();
        steps();
    });
    let turned_off = isolated_with(&[("MEMTRACE", "off")], || under_a_global("warn"));
    assert_eq!([&on_another_layer, &on_a_console, &turned_off].map(warnings), [0; 3]);
}
