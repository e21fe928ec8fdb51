//! Setting up in code.

use memtrace::layer::{Collector, Spans};
use memtrace::resource_scope;
use test_support::{Events, isolated, isolated_with};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

fn job() {
    let layer = tracing::trace_span!(target: "model", "layer");
    resource_scope!("step", {
        let _entered = layer.enter();
        tracing::debug!(target: "model", "a line of the model's");
    });
    tracing::info!(target: "app", "a line of the program's");
}

#[test]
fn one_variable_gives_the_layers_and_none_of_their_log_lines() {
    let child = isolated_with(&[("MEMTRACE_SPANS", "model")], || {
        let _memtrace = memtrace::init();
        job();
        assert!(tracing::trace_span!(target: "other", "layer").is_disabled());
    });
    let counts = ["  layer  ", "step/layer  heap", "the model's", "the program's", "memtrace:"];
    assert_eq!(counts.map(|it| child.lines_with(it).len()), [1, 0, 0, 1, 0], "{}", child.stderr);
}

#[test]
fn spans_that_match_nothing_or_cannot_be_read_get_a_warning() {
    let child = isolated_with(&[("MEMTRACE_SPANS", "my-model,model=loud")], || {
        let _memtrace = memtrace::init();
        job();
    });
    let warnings = ["no span matched `my-model=trace`", r#"MEMTRACE_SPANS that is "model=loud""#];
    assert_eq!(warnings.map(|it| child.lines_with(it).len()), [1, 1], "{}", child.stderr);
}

#[test]
fn code_overrides_the_variables_and_leaves_the_rest_to_them() {
    let variables = [
        ("MEMTRACE", "off"),
        ("RUST_LOG", "trace"),
        ("MEMTRACE_RECORD", "/dev/full"),
        ("MEMTRACE_RANK", "1"),
        ("NO_COLOR", "1"),
        ("MEMTRACE_SPANS", "model"),
    ];
    let child = isolated_with(&variables, || {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("run.jsonl");
        let builder = memtrace::builder().enabled(true).console("warn").color(true).stacks(true);
        let guard = builder.record(&path).record_max_bytes(1 << 20).rank(3).prints(true).init();
        let _held = resource_scope!("load", { runtime_tests::block(8 << 20) });
        (0..5000).for_each(|_| job());
        drop(guard);

        let recording = std::fs::read_to_string(path).unwrap();
        assert!(recording.len() < 2 << 20, "{} bytes", recording.len());
        for part in [r#""rank":3"#, r#""path":"step/layer""#, r#""calls":["#, r#""type":"end""#] {
            assert!(recording.contains(part), "no {part}");
        }
    });
    assert!(child.stderr.starts_with("\n[rank 3] summary\n"), "{}", child.stderr);
    assert!(child.stderr.contains('\x1b'));
}

#[test]
fn code_can_turn_it_off_or_keep_it_quiet() {
    let off = isolated(|| {
        let collector = Collector::new();
        let _memtrace = memtrace::builder().enabled(false).init_with(collector.clone());
        job();
        assert_eq!(collector.reports(), []);
    });
    let quiet = isolated(|| {
        let collector = Collector::new();
        let _memtrace = memtrace::builder().prints(false).init_with(collector.clone());
        job();
        assert_eq!(collector.reports().len(), 1);
    });
    for child in [off, quiet] {
        assert_eq!(child.stderr.lines().count(), 1, "only the program's: {}", child.stderr);
    }
}

#[test]
fn its_layer_leaves_the_programs_log_as_it_was() {
    let child = isolated(|| {
        let (layer, _guard) = memtrace::builder().spans(Spans::new("model")).build();
        let logged: Targets = "info,memtrace=off".parse().unwrap();
        let events = Events::default();
        let log = fmt::layer().with_writer(std::io::stderr).and_then(events.clone());
        tracing_subscriber::registry().with(log.with_filter(logged)).with(layer).init();
        job();
        let seen = ["app", "model", "memtrace"].map(|target| events.with_target(target).len());
        assert_eq!(seen, [1, 0, 0]);
        assert!(tracing::trace_span!(target: "other", "layer").is_disabled());
    });
    let counts = ["the program's", "step  heap", "  layer  ", "memtrace:"];
    assert_eq!(counts.map(|it| child.lines_with(it).len()), [1, 1, 1, 0], "{}", child.stderr);
}

#[test]
fn its_layer_hides_nothing_from_a_layer_with_no_filter() {
    isolated(|| {
        let ((layer, _guard), events) = (memtrace::builder().build(), Events::default());
        tracing_subscriber::registry().with(layer).with(events.clone()).init();
        job();
        assert_eq!(["app", "model", "memtrace"].map(|it| events.with_target(it).len()), [1; 3]);
    });
}
