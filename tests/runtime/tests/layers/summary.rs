//! The tree of scopes, typed and as text.

use std::thread;

use memtrace::layer::Summary;
use memtrace::summary::Overview;
use memtrace::{DeviceReport, Report, resource_scope};
use memtrace_analysis::Analysis;
use memtrace_format::record::Record;
use runtime_tests::{MIB, block};
use tracing::Dispatch;
use tracing_subscriber::prelude::*;

fn report(path: &str, start_ns: u64, elapsed_ms: u64) -> Report {
    let mut report = Report::default();
    report.scope = path.rsplit('/').next().unwrap().to_owned().into();
    (report.path, report.start_ns) = (path.to_owned().into(), start_ns);
    report.elapsed_ns = elapsed_ms * 1_000_000;
    report
}

fn overview(reports: &[Report]) -> Overview {
    let mut analysis = Analysis::default();
    for report in reports {
        analysis.add(Record::Report(report));
    }
    analysis.overview()
}

#[test]
fn the_table_is_a_tree_in_the_order_that_scopes_began() {
    let mut sampled = report("main/step", 1, 10);
    sampled.calls = Some(50);
    let reports = [
        report("main/step/z", 2, 4),
        report("main/step/a", 3, 5),
        sampled,
        report("save", 9, 2000),
    ];
    let expected = "\
scope   calls     total   median      p99
main        -         -        -        -
  step    ≥50  ≥10.0 ms  10.0 ms  10.0 ms
    z      ≥1   ≥4.0 ms   4.0 ms   4.0 ms
    a      ≥1   ≥5.0 ms   5.0 ms   5.0 ms
save        1    2.00 s   2.00 s   2.00 s";
    assert_eq!(overview(&reports).to_string(), expected);
}

#[test]
fn a_recursive_call_is_counted_but_its_time_is_not_added_twice() {
    let mut inner = report("walk", 1, 9);
    inner.recursive = true;
    let stats = overview(&[inner, report("walk", 0, 10)]).scopes.remove(0);
    assert_eq!((stats.calls, stats.total_ns), (2, Some(10_000_000)));
}

#[test]
fn the_widest_table_is_aligned_within_a_hundred_columns() {
    let mut device = DeviceReport::default();
    device.vram_peak_bytes = 1023 << 20;
    let names = ["x".repeat(300), "模型".repeat(60), "a/".repeat(30) + "deep"];
    let reports = names.map(|name| {
        let mut report = report(&name, 0, 999);
        (report.heap_delta_bytes, report.heap_peak_delta_bytes) =
            (Some(-1023 * MIB), Some(1023 << 20));
        (report.heap_live_bytes, report.calls) = (Some(1023 << 20), Some(1_000_000_000));
        report.devices = vec![device.clone()];
        report
    });
    let text = overview(&reports).to_string();
    let table = text.split("\n\n").nth(1).unwrap();
    let width = |line: &str| {
        line.chars().map(|character| 1 + usize::from("模型".contains(character))).sum()
    };
    assert!(table.lines().map(width).all(|width: usize| width == 100), "{table}");
    assert!(table.contains("≥1023 MiB") && table.contains('…'), "{table}");
}

#[test]
fn colour_changes_nothing_but_the_escape_codes() {
    let overview = overview(&[report("step", 0, 1)]);
    let colored = overview
        .styled(memtrace_analysis::text::Layout { color: true, for_all_rows: None })
        .to_string();
    assert!(colored.starts_with("\x1b[1mscope"));
    assert_eq!(colored.replace("\x1b[1m", "").replace("\x1b[0m", ""), overview.to_string());
}

#[test]
fn thinning_depends_neither_on_where_a_path_is_stored_nor_on_being_read() {
    // Ten microseconds apart on three threads, with an uneven leak: most of these are thinned.
    let hot = |call: u64| {
        let mut report = report("step", call * 10_000, 0);
        (report.rss_bytes, report.rss_delta_bytes) = (Some(call * 4096 + call * call / 8), Some(0));
        report.thread = call % 3;
        report
    };
    let owned: Vec<_> = (0..5000).map(hot).collect();
    let expected = overview(&owned);
    assert_eq!((expected.scopes[0].calls, expected.leaks.len()), (5000, 1));

    let mut too_slow_to_thin = owned.clone();
    for report in &mut too_slow_to_thin {
        report.start_ns *= 1000;
    }
    assert_ne!(overview(&too_slow_to_thin).leaks, expected.leaks);

    let copies = ["step", &*String::from("step").leak()];
    let mut analysis = Analysis::default();
    for (call, mut report) in owned.into_iter().enumerate() {
        report.path = copies[call % 2].into();
        analysis.add(Record::Report(&report));
        if call % 777 == 0 {
            assert_eq!(analysis.overview().scopes[0].calls, call as u64 + 1);
        }
    }
    assert_eq!(analysis.overview(), expected);
}

#[test]
fn it_can_be_read_at_any_time_and_live_bytes_are_of_that_time() {
    let summary = Summary::new();
    let _default = tracing_subscriber::registry().with(summary.clone()).set_default();
    let live = || summary.overview().scope("job/weights").unwrap().heap_live_bytes;

    let _job = resource_scope!("job");
    let mut kept: Vec<_> =
        [3, 1].map(|mib| resource_scope!("weights", { block(mib * MIB) })).into();
    let stats = summary.overview().scopes.remove(1);
    assert_eq!((stats.calls, stats.depth), (2, 1));
    assert_eq!(
        (stats.heap_delta_bytes, stats.heap_peak_delta_bytes),
        (Some(2 * MIB), Some(3 << 20))
    );
    assert_eq!(live(), Some(4 << 20));
    kept.pop();
    assert_eq!(live(), Some(3 << 20));
}

#[test]
fn every_call_of_every_thread_is_counted() {
    let summary = Summary::new();
    let subscriber = Dispatch::new(tracing_subscriber::registry().with(summary.clone()));
    thread::scope(|threads| {
        for _ in 0..40 {
            threads.spawn(|| {
                let _default = tracing::dispatcher::set_default(&subscriber);
                (0..501).for_each(|_| resource_scope!("hot", fast, {}));
            });
        }
        summary.overview();
    });
    assert_eq!(summary.overview().scope("hot").unwrap().calls, 40 * 501);
}
