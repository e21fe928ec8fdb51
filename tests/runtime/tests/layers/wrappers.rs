//! Sinks get their records in any number, and under any wrapper.

use std::path::{Path, PathBuf};

use memtrace::layer::{Collector, Recorder, Summary};
use memtrace::{resource_scope, track_resources};
use test_support::{Events, isolated, isolated_with};
use tracing::subscriber::with_default;
use tracing_subscriber::filter::{LevelFilter, Targets, dynamic_filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, registry, reload};

use crate::recorder::outline;

const WHOLE: [&str; 6] =
    ["header", "open step", "open step/inner", "scope step/inner", "scope step", "end"];

fn step() {
    resource_scope!("step", { resource_scope!("inner", {}) });
}

fn files<const N: usize>(directory: &Path) -> [PathBuf; N] {
    std::array::from_fn(|number| directory.join(format!("{number}.jsonl")))
}

#[test]
fn every_recorder_gets_every_record_under_every_wrapper() {
    let directory = tempfile::tempdir().unwrap();
    let paths = files::<7>(directory.path());
    let [bare, second, boxed, optional, reloadable, filtered, nested] =
        paths.each_ref().map(Recorder::new);
    let layers: Vec<Box<dyn Layer<Registry> + Send + Sync>> = vec![
        boxed.boxed(),
        Some(reload::Layer::new(nested).0).with_filter(LevelFilter::INFO).boxed(),
    ];
    let subscriber = registry()
        .with(layers)
        .with(bare)
        .with(second)
        .with(Some(optional))
        .with(reload::Layer::new(reloadable).0)
        .with(filtered.with_filter(Targets::new().with_target("memtrace", LevelFilter::INFO)));
    with_default(subscriber, step);
    for path in paths {
        assert_eq!(outline(&path), WHOLE, "{}", path.display());
    }
}

#[test]
fn a_recorder_that_is_reloaded_in_and_out_records_just_that_time() {
    isolated(|| {
        let directory = tempfile::tempdir().unwrap();
        let [path] = files(directory.path());
        let (layer, handle) = reload::Layer::new(None::<Recorder>);
        registry().with(Collector::new()).with(layer).init();
        let recorder = Recorder::new(&path);
        step();
        handle.reload(Some(recorder.clone())).unwrap();
        step();
        handle.reload(None).unwrap();
        step();
        recorder.finish();
        assert_eq!(outline(&path), WHOLE);
    });
}

#[test]
fn recorders_whose_filters_take_no_report_still_hear_where_the_program_is() {
    let directory = tempfile::tempdir().unwrap();
    let paths = files::<2>(directory.path());
    let [first, second] = paths.each_ref().map(Recorder::new);
    let subscriber = registry()
        .with(first.with_filter(LevelFilter::OFF))
        .with(reload::Layer::new(second).0.with_filter(dynamic_filter_fn(|_, _| false)));
    with_default(subscriber, step);
    for path in paths {
        assert_eq!(
            outline(&path),
            ["header", "open step", "open step/inner", "close", "close", "end"]
        );
    }
}

#[test]
fn a_recorder_hears_nothing_of_another_subscribers_scopes() {
    let directory = tempfile::tempdir().unwrap();
    let paths = files::<2>(directory.path());
    let [outer, inner] = paths.each_ref().map(|path| registry().with(Recorder::new(path)));
    with_default(outer, || {
        with_default(inner, step);
        with_default(registry().with(Collector::new()), step);
        step();
    });
    for path in paths {
        assert_eq!(outline(&path), WHOLE);
    }
}

#[track_resources]
fn loss() -> f32 {
    0.5
}

#[test]
fn a_call_in_a_log_macros_arguments_reaches_every_layer_that_wants_it() {
    isolated(|| {
        let (summary, scopes, debug) = (Summary::new(), Events::default(), Events::default());
        let only_scopes = || Targets::new().with_target("memtrace", LevelFilter::INFO);
        registry()
            .with(summary.clone().with_filter(only_scopes()))
            .with(scopes.clone().with_filter(only_scopes()))
            .with(debug.clone().with_filter(LevelFilter::DEBUG))
            .init();
        for _ in 0..5 {
            tracing::debug!(target: "app", "loss {}", loss());
        }
        assert_eq!(summary.overview().scope("loss").unwrap().calls, 5);
        assert_eq!(scopes.with_target("memtrace").len(), 5);
        assert_eq!(debug.with_target("app").len(), 5);
    });
}

#[test]
fn under_init_a_call_in_a_log_macros_arguments_changes_no_line() {
    let child = isolated_with(&[("RUST_LOG", "warn")], || {
        let _memtrace = memtrace::init();
        for _ in 0..5 {
            tracing::warn!("shown {}", loss());
            tracing::debug!("hidden {}", loss());
        }
    });
    assert_eq!((child.lines_with("shown").len(), child.lines_with("hidden").len()), (5, 0));
    let row = child.stderr.lines().find(|line| line.starts_with("loss")).unwrap();
    let row: Vec<_> = row.split_whitespace().take(2).collect();
    assert_eq!(row, ["loss", "5"]);
}

/// `docs/setup.md` states this limit of `tracing`'s. If the test fails, the limit has gone.
#[test]
fn any_event_in_a_log_macros_arguments_makes_per_layer_filters_forget_the_macros_own() {
    isolated(|| {
        let warnings = Events::default();
        registry()
            .with(warnings.clone().with_filter(LevelFilter::WARN))
            .with(Events::default().with_filter(LevelFilter::DEBUG))
            .init();
        tracing::debug!(target: "without_memtrace", "{:?}", tracing::info!("in the arguments"));
        assert_eq!(warnings.with_target("without_memtrace").len(), 1);
    });
}
