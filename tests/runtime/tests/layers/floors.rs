//! Verdicts on floors of many shapes, each known to the byte.

use std::sync::atomic::{AtomicU64, Ordering};

use memtrace::layer::Summary;
use memtrace::summary::{Leak, Overview, Resource};
use memtrace::{Report, Space, resource_scope};
use memtrace_analysis::Analysis;
use memtrace_format::record::Record;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use test_support::{MIB, isolated, seeded};
use tracing_subscriber::prelude::*;

/// A stack of blocks in a space.
struct Level(Space, Vec<(u64, u64)>, u64);

impl Level {
    fn set(&mut self, bytes: u64) {
        static ADDRESS: AtomicU64 = AtomicU64::new(0);
        let Self(space, blocks, level) = self;
        while let Some((address, size)) = blocks.pop_if(|_| *level > bytes) {
            space.freed(address);
            *level -= size;
        }
        if *level < bytes {
            blocks.push((ADDRESS.fetch_add(1, Ordering::Relaxed), bytes - *level));
            space.allocated(blocks[blocks.len() - 1].0, bytes - std::mem::replace(level, bytes));
        }
    }
}

/// A run whose calls have these names, and leave these levels. For a process of its own.
fn overview(calls: impl IntoIterator<Item = (&'static str, u64)>) -> Overview {
    let (summary, mut level) =
        (Summary::new(), Level(Space::new("pool").with_total(23_800 * MIB), Vec::new(), 0));
    let _default = tracing_subscriber::registry().with(summary.clone()).set_default();
    calls.into_iter().for_each(|(name, bytes)| resource_scope!(name, fast, { level.set(bytes) }));
    let overview = summary.overview();
    level.set(0);
    overview
}

fn leaks_of(calls: u64, floor: impl Fn(u64) -> u64) -> Vec<Leak> {
    let overview = overview((0..calls).map(|call| ("step", floor(call))));
    assert_eq!(overview.kept, []);
    overview.leaks
}

fn heap_report(path: &'static str, call: u64, floor: u64) -> Report {
    let mut report = Report::default();
    (report.path, report.scope, report.start_ns) = (path.into(), path.into(), call * 1000);
    (report.process_heap_entry_bytes, report.process_heap_bytes) = (Some(floor), Some(floor));
    report
}

fn with_rss(
    calls: u64,
    heap: impl Fn(u64) -> u64,
    rss: impl Fn(u64) -> u64,
    elapsed_ns: u64,
) -> Vec<Leak> {
    let mut analysis = Analysis::default();
    for call in 0..calls {
        let mut report = heap_report("step", call, heap(call));
        (report.rss_bytes, report.rss_delta_bytes, report.elapsed_ns) =
            (Some(rss(call)), Some(0), elapsed_ns);
        analysis.add(Record::Report(&report));
    }
    analysis.overview().leaks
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
    isolated(|| {
        let leaks = leaks_of(41, |call| 7_130_317 + call * 28_730_982);
        assert_eq!(
            leaks[0].to_string().split_once("\n     still live").unwrap().0,
            "LEAK step: pool +27.4 MiB a call, 40 of 40 calls (0 B -> 1.05 GiB); limit reached in about 820 calls"
        );
        assert_eq!((leaks.len(), leaks[0].calls_left), (1, Some(828)));
    });
}

#[test]
fn a_constant_floor_under_a_wandering_rss_is_healthy() {
    for calls in 1..300 {
        assert_eq!(with_rss(calls, |_| 7 * MIB, |call| 42 * MIB + noise(call, 5 * MIB), 0), []);
    }
}

#[test]
fn keeping_a_few_bytes_a_step_is_no_leak_until_it_adds_up() {
    isolated(|| {
        assert_eq!(leaks_of(40, |call| 7 * MIB + call * 230), []);
        assert_rate(&leaks_of(100_000, |call| call * 230), Resource::Space, 230);
    });
}

#[test]
fn a_cache_that_fills_and_stays_is_no_leak() {
    isolated(|| {
        for calls in (25..200).chain([5000]) {
            assert_eq!(
                leaks_of(calls, |call| call.min(20) * 10 * MIB + call * 230),
                [],
                "{calls} calls"
            );
        }
    });
}

#[test]
fn a_warm_up_single_steps_and_growth_that_levels_off_are_no_leak() {
    isolated(|| {
        for calls in [10, 40, 100, 1000, 5000] {
            assert_eq!(leaks_of(calls, |call| call.min(2) * 900 * MIB), []);
            assert_eq!(leaks_of(calls, |call| (call * 3 / calls) * 500 * MIB), []);
            assert_eq!(leaks_of(calls, |call| u64::from(call + 1 == calls) * 500 * MIB), []);
            assert_eq!(
                leaks_of(calls.max(40), |call| 1024 * MIB - ((1024 * MIB) >> (call / 2).min(40))),
                []
            );
        }
    });
}

#[test]
fn a_leak_is_found_after_a_warm_up_and_its_rate_leaves_that_out() {
    isolated(|| {
        let leaks = leaks_of(60, |call| call.min(2) * 150 * MIB + call * 5 * MIB);
        assert_eq!(leaks[0].bytes_per_call, 5 * MIB);
        assert!(leaks[0].from_bytes >= 300 * MIB, "{}", leaks[0]);
    });
}

#[test]
fn a_leak_that_starts_late_in_a_long_run_is_found_early() {
    isolated(|| {
        let leaks = leaks_of(100_200, |call| 500 * MIB + call.saturating_sub(100_000) * 8 * MIB);
        assert_rate(&leaks, Resource::Space, 8 * MIB);
    });
}

#[test]
fn a_leak_is_found_through_noise_in_steps_and_under_a_sawtooth() {
    isolated(|| {
        assert_rate(
            &leaks_of(400, |call| call * MIB + noise(call, 30 * MIB)),
            Resource::Space,
            MIB,
        );
        assert_rate(&leaks_of(205, |call| call / 10 * 50 * MIB), Resource::Space, 5 * MIB);
        assert_rate(&leaks_of(1010, |call| call * MIB + call % 25 * 4 * MIB), Resource::Space, MIB);
    });
}

#[test]
fn rss_gets_a_verdict_only_when_the_heap_does_not_explain_it() {
    let rising = |call| 40 * MIB + call * 4 * MIB;
    assert_eq!(with_rss(40, rising, rising, 0), []);
    assert_rate(&with_rss(40, |_| MIB, rising, 0), Resource::Rss, 4 * MIB);
}

#[test]
fn what_a_loop_keeps_before_other_work_is_kept_and_no_leak() {
    isolated(|| {
        let load = (0..48).map(|layer| ("load_layer", layer * 100 * MIB));
        let overview = overview(load.chain((48..200).map(|_| ("step", 4700 * MIB))));
        assert_eq!(overview.leaks, []);
        assert_rate(&overview.kept, Resource::Space, 100 * MIB);
    });
}

#[test]
fn a_short_evaluation_that_ran_before_too_does_not_excuse_a_leak() {
    isolated(|| {
        let train = (2..20_002).map(|call| ("step", call * MIB / 8));
        let evaluate = |bytes| [("evaluate", bytes); 2];
        let calls = evaluate(0).into_iter().chain(train).chain(evaluate(20_001 * MIB / 8));
        let Overview { leaks, kept, .. } = overview(calls);
        assert_rate(&[leaks, kept].concat(), Resource::Space, MIB / 8);
    });
}

#[test]
fn a_smaller_last_batch_does_not_hide_a_leak() {
    isolated(|| {
        assert_rate(
            &leaks_of(200, |call| (call + if call < 199 { 32 } else { 8 }) * MIB),
            Resource::Space,
            MIB,
        );
    });
}

#[test]
fn a_leak_into_one_doubling_vector_is_found_until_it_stops() {
    isolated(|| {
        let capacity = |calls: u64| (calls * MIB / 4).next_power_of_two();
        for calls in [130, 200, 256, 400, 1000, 3000] {
            let leaks = leaks_of(calls, capacity);
            assert!(
                matches!(&leaks[..], [leak] if (MIB / 8..=MIB / 2).contains(&leak.bytes_per_call)),
                "{calls}: {leaks:?}"
            );
        }
        assert_eq!(leaks_of(800, |call| capacity(call.min(200))), []);
        for calls in 25..100 {
            assert_eq!(leaks_of(calls, |call| capacity(call.min(20) * 8)), [], "{calls}");
        }
    });
}

#[test]
fn requests_that_begin_together_are_no_leak() {
    assert_eq!(with_rss(64, |_| MIB, |call| call * MIB, 640_000), []);
}

#[test]
fn leaks_in_two_phases_get_a_verdict_each() {
    isolated(|| {
        let overview = overview(
            (0..150).map(|call| (if call < 100 { "pretrain" } else { "tune" }, call * MIB)),
        );
        assert_eq!([&overview.kept[0].path, &overview.leaks[0].path], ["pretrain", "tune"]);
    });
}

#[test]
fn a_sawtooth_is_no_leak_wherever_it_ends() {
    isolated(|| {
        let property = |(epoch, epochs, into): (u64, u64, f64)| {
            let calls = epoch * epochs + 2 + (epoch as f64 * into) as u64;
            prop_assert_eq!(leaks_of(calls, |call| 50 * MIB + call % epoch * 3 * MIB), []);
            Ok(())
        };
        TestRunner::new(seeded(200)).run(&(2..300_u64, 1..30_u64, 0.0..1.0), property).unwrap();
    });
}

#[test]
fn a_steady_leak_is_found_at_any_length() {
    isolated(|| {
        let property = |(calls, rate)| {
            let leaks = leaks_of(calls, |call| (call + 1) * rate);
            prop_assert_eq!(
                leaks.iter().map(|leak| leak.bytes_per_call).collect::<Vec<_>>(),
                [rate]
            );
            Ok(())
        };
        TestRunner::new(seeded(200)).run(&(8..5000_u64, MIB / 2..4 * MIB), property).unwrap();
    });
}

proptest! {
    #![proptest_config(test_support::seeded(400))]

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
