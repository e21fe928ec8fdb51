//! The verdict on made-up runs, where every floor is known to the byte.

use memtrace::__private::analysis::Analysis;
use memtrace::__private::recording::Record;
use memtrace::Report;
use memtrace::summary::{Leak, Resource};
use proptest::prelude::*;

const MIB: u64 = 1 << 20;

fn heap_report(path: &'static str, call: u64, floor: u64) -> Report {
    let mut report = Report::default();
    (report.path, report.scope, report.start_ns) = (path.into(), path.into(), call * 1000);
    (report.process_heap_entry_bytes, report.process_heap_bytes) = (Some(floor), Some(floor));
    report.memory_limit_bytes = Some(23_800 * MIB);
    report
}

fn verdicts(reports: impl IntoIterator<Item = Report>) -> Vec<Leak> {
    let mut analysis = Analysis::default();
    reports.into_iter().for_each(|report| analysis.add(Record::Report(&report)));
    analysis.overview().leaks
}

fn on_heap(calls: u64, floor: impl Fn(u64) -> u64) -> Vec<Leak> {
    verdicts((0..calls).map(|call| heap_report("step", call, floor(call))))
}

fn with_rss(calls: u64, heap: impl Fn(u64) -> u64, rss: impl Fn(u64) -> u64) -> Vec<Leak> {
    verdicts((0..calls).map(|call| {
        let mut report = heap_report("step", call, heap(call));
        (report.rss_bytes, report.rss_delta_bytes) = (Some(rss(call)), Some(0));
        report
    }))
}

/// The same scatter in `0..range` on every run.
fn noise(call: u64, range: u64) -> u64 {
    (call.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20).wrapping_mul(call | 1) % range
}

#[track_caller]
fn assert_rate(leaks: &[Leak], resource: Resource, bytes_per_call: u64) {
    let [leak] = leaks else { panic!("expected one leak: {leaks:?}") };
    assert_eq!(leak.resource, resource);
    assert!(leak.bytes_per_call.abs_diff(bytes_per_call) <= bytes_per_call / 4, "{leak}");
}

#[test]
fn the_verdict_gives_the_rate_and_the_calls_left() {
    let leaks = on_heap(41, |call| 7_130_317 + call * 28_730_982);
    assert_eq!(
        leaks[0].to_string(),
        "LEAK step: heap +27.4 MiB a call, 40 of 40 calls (6.80 MiB -> 1.08 GiB);\n     \
         limit reached in about 820 calls"
    );
    assert_eq!((leaks.len(), leaks[0].calls_left), (1, Some(828)));
}

#[test]
fn a_constant_floor_under_a_wandering_rss_is_healthy() {
    for calls in 1..300 {
        assert_eq!(with_rss(calls, |_| 7 * MIB, |call| 42 * MIB + noise(call, 5 * MIB)), []);
    }
}

#[test]
fn keeping_a_few_bytes_a_step_is_no_leak_until_it_adds_up() {
    assert_eq!(on_heap(40, |call| 7 * MIB + call * 230), []);
    assert_eq!(on_heap(100_000, |call| 7 * MIB + call * 230), []);
    assert_rate(&on_heap(400_000, |call| call * 900), Resource::Heap, 900);
}

#[test]
fn a_cache_that_fills_and_stays_is_no_leak() {
    for calls in (25..200).chain([5000]) {
        assert_eq!(
            on_heap(calls, |call| call.min(20) * 10 * MIB + call * 230),
            [],
            "{calls} calls"
        );
    }
}

#[test]
fn a_warm_up_single_steps_and_growth_that_levels_off_are_no_leak() {
    for calls in [10, 40, 100, 1000, 5000] {
        assert_eq!(on_heap(calls, |call| call.min(2) * 900 * MIB), []);
        assert_eq!(on_heap(calls, |call| (call * 3 / calls) * 500 * MIB), []);
        assert_eq!(on_heap(calls, |call| u64::from(call + 1 == calls) * 500 * MIB), []);
        assert_eq!(
            on_heap(calls.max(40), |call| 1024 * MIB - ((1024 * MIB) >> (call / 2).min(40))),
            []
        );
    }
}

#[test]
fn a_leak_is_found_after_a_warm_up_and_its_rate_leaves_that_out() {
    let leaks = on_heap(60, |call| call.min(2) * 150 * MIB + call * 5 * MIB);
    assert_eq!(leaks[0].bytes_per_call, 5 * MIB);
    assert!(leaks[0].from_bytes >= 300 * MIB, "{}", leaks[0]);
}

#[test]
fn a_leak_that_starts_late_in_a_long_run_is_found_early() {
    let leaks = on_heap(100_040, |call| 500 * MIB + call.saturating_sub(100_000) * 8 * MIB);
    assert_rate(&leaks, Resource::Heap, 8 * MIB);
}

#[test]
fn a_leak_is_found_through_noise_in_steps_and_under_a_sawtooth() {
    assert_rate(&on_heap(400, |call| call * MIB + noise(call, 30 * MIB)), Resource::Heap, MIB);
    assert_rate(&on_heap(205, |call| call / 10 * 50 * MIB), Resource::Heap, 5 * MIB);
    assert_rate(&on_heap(1010, |call| call * MIB + call % 25 * 4 * MIB), Resource::Heap, MIB);
}

#[test]
fn rss_gets_a_verdict_only_when_the_heap_does_not_explain_it() {
    let rising = |call| 40 * MIB + call * 4 * MIB;
    assert_rate(&with_rss(40, rising, rising), Resource::Heap, 4 * MIB);
    assert_rate(&with_rss(40, |_| MIB, rising), Resource::Rss, 4 * MIB);
}

#[test]
fn loading_layer_by_layer_is_no_leak_once_training_has_gone_on() {
    let load = (0..48).map(|layer| heap_report("load_layer", layer, layer * 100 * MIB));
    let train = (48..200).map(|call| heap_report("step", call, 4800 * MIB));
    assert_eq!(verdicts(load.chain(train)), []);
}

#[test]
fn a_short_evaluation_after_a_leaking_loop_does_not_excuse_it() {
    let train = (0..200).map(|call| heap_report("step", call, call * MIB));
    let evaluate = (200..220).map(|call| heap_report("evaluate", call, 200 * MIB));
    assert_rate(&verdicts(train.chain(evaluate)), Resource::Heap, MIB);
}

#[test]
fn a_sanity_check_before_training_does_not_let_the_evaluation_excuse_it() {
    let evaluate = |calls: std::ops::Range<u64>, floor| {
        calls.map(move |call| heap_report("evaluate", call, floor))
    };
    let train = (2..202).map(|call| heap_report("step", call, call * MIB));
    assert_rate(
        &verdicts(evaluate(0..2, 0).chain(train).chain(evaluate(202..302, 202 * MIB))),
        Resource::Heap,
        MIB,
    );
}

#[test]
fn a_smaller_last_batch_does_not_hide_a_leak() {
    assert_rate(
        &on_heap(200, |call| (call + if call < 199 { 32 } else { 8 }) * MIB),
        Resource::Heap,
        MIB,
    );
}

#[test]
fn a_leak_into_one_doubling_vector_is_found_until_it_stops() {
    let capacity = |calls: u64| (calls * MIB / 4).next_power_of_two();
    for calls in [130, 200, 256, 400, 1000, 3000] {
        let leaks = on_heap(calls, capacity);
        assert!(
            matches!(&leaks[..], [leak] if (MIB / 8..=MIB / 2).contains(&leak.bytes_per_call)),
            "{calls}: {leaks:?}"
        );
    }
    assert_eq!(on_heap(800, |call| capacity(call.min(200))), []);
    for calls in 25..100 {
        assert_eq!(on_heap(calls, |call| capacity(call.min(20) * 8)), [], "{calls}");
    }
}

#[test]
fn requests_that_begin_together_are_no_leak() {
    let request = |call| {
        let mut report = heap_report("request", call, call * MIB);
        report.elapsed_ns = 64_000;
        report
    };
    assert_eq!(verdicts((0..64).map(request)), []);
}

#[test]
fn leaks_in_two_phases_get_a_verdict_each() {
    let phase = |path, calls: std::ops::Range<u64>| {
        calls.map(move |call| heap_report(path, call, call * MIB))
    };
    let leaks = verdicts(phase("pretrain", 0..100).chain(phase("tune", 100..150)));
    assert_eq!(leaks.iter().map(|leak| &leak.path).collect::<Vec<_>>(), ["pretrain", "tune"]);
}

proptest! {
    #![proptest_config(test_support::seeded(400))]

    #[test]
    fn a_sawtooth_is_no_leak_wherever_it_ends(epoch in 2..300_u64, epochs in 1..30_u64, into in 0.0..1.0) {
        let calls = epoch * epochs + 1 + (epoch as f64 * into) as u64;
        prop_assert_eq!(on_heap(calls, |call| 50 * MIB + call % epoch * 3 * MIB), []);
    }

    #[test]
    fn a_steady_leak_is_found_at_any_length(calls in 8..5000_u64, rate in MIB / 2..4 * MIB) {
        let leaks = on_heap(calls, |call| 50 * MIB + call * rate);
        prop_assert_eq!(leaks.iter().map(|leak| leak.bytes_per_call).collect::<Vec<_>>(), [rate]);
    }

    #[test]
    fn no_figures_however_wild_upset_the_analysis(
        figures in prop::collection::vec((any::<u64>(), any::<u64>(), any::<i64>(), "[a/]{0,4}"), 0..200),
        sorted: bool,
    ) {
        let mut figures = figures;
        if sorted {
            figures.sort();
        }
        let mut analysis = Analysis::default();
        for (large, other, delta, path) in &figures {
            let mut report = heap_report("", 0, *large);
            (report.path, report.start_ns, report.elapsed_ns) = (path.clone().into(), *large, *other);
            (report.calls, report.heap_live_bytes) = (Some(*other), Some(*large));
            (report.rss_bytes, report.rss_delta_bytes) = (Some(*other), Some(*delta));
            report.heap_delta_bytes = Some(*delta);
            analysis.add(Record::Report(&report));
        }
        let overview = analysis.overview();
        prop_assert_eq!(overview.scopes.iter().map(|stats| stats.reports).sum::<u64>(), figures.len() as u64);
        prop_assert!(overview.to_string().lines().count() > overview.scopes.len());
    }
}
