//! How scopes nest.

use memtrace::{Report, resource_scope, track_resources};
use test_support::{collect, isolated, only};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

fn paths(reports: &[Report]) -> Vec<&str> {
    reports.iter().map(|report| &*report.path).collect()
}

#[test]
fn a_scope_knows_its_parent_and_where_it_is_written() {
    let line = line!() + 1;
    let reports = collect(|| resource_scope!("outer", { resource_scope!("inner", {}) }));
    let (outer, inner) = (only(&reports, "outer"), only(&reports, "outer/inner"));
    assert_eq!((outer.parent, inner.parent), (None, Some(outer.id)));
    assert_eq!((&*inner.scope, &*inner.file, inner.line), ("inner", file!(), line));
    assert!(outer.start_ns <= inner.start_ns);
    assert!(inner.start_ns + inner.elapsed_ns <= outer.start_ns + outer.elapsed_ns);
}

#[test]
fn direct_recursion_adds_no_segment_but_a_namesake_does() {
    #[track_resources(name = "forward")]
    fn model(levels: u32) {
        if levels > 0 { model(levels - 1) } else { resource_scope!("forward", {}) }
    }

    let reports = collect(|| model(1));
    assert_eq!(paths(&reports), ["forward/forward", "forward", "forward"]);
    assert_eq!(
        reports.iter().map(|report| report.recursive).collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[test]
fn mutual_recursion_stops_adding_segments_at_the_cap() {
    #[track_resources]
    fn ping(levels: u32) {
        pong(levels);
    }
    #[track_resources]
    fn pong(levels: u32) {
        if levels > 0 {
            ping(levels - 1);
        }
    }

    let reports = collect(|| ping(99));
    assert_eq!(reports.len(), 200);
    assert_eq!(
        (&*reports[0].scope, &*reports[0].path),
        ("pong", &*("ping/pong/".repeat(16) + "…"))
    );
}

#[test]
fn a_forgotten_guard_is_in_no_path_after_its_parent() {
    let reports = collect(|| {
        for _ in 0..2 {
            resource_scope!("step", { std::mem::forget(resource_scope!("forgotten")) });
        }
        resource_scope!("after", {});
    });
    assert_eq!(paths(&reports), ["step", "step", "after"]);
}

#[test]
fn guards_dropped_in_the_order_they_were_made_all_report() {
    let reports = collect(|| {
        drop([resource_scope!("a"), resource_scope!("b"), resource_scope!("c")]);
        resource_scope!("after", {});
    });
    assert_eq!(paths(&reports), ["a", "a/b", "a/b/c", "after"]);
}

#[test]
fn a_scope_that_nobody_wants_is_absent_from_paths() {
    isolated(|| {
        let collector = memtrace::layer::Collector::new();
        tracing_subscriber::registry().with(LevelFilter::INFO).with(collector.clone()).init();
        resource_scope!("step", {
            resource_scope!("detail", level = "debug", { resource_scope!("op", {}) })
        });
        assert_eq!(paths(&collector.reports()), ["step/op", "step"]);
    });
}

#[test]
fn a_very_long_name_is_shortened() {
    let reports = collect(|| resource_scope!("é".repeat(100_000), {}));
    assert_eq!(reports[0].scope, "é".repeat(128) + "…");
}
