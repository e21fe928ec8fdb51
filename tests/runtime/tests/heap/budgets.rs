//! Budgets, as an option and in tests.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use memtrace::{Budget, measure, resource_scope, track_resources};
use runtime_tests::{MIB, block};
use test_support::{Events, isolated, isolated_with};

#[test]
fn a_figure_may_reach_its_limit_but_not_pass_it() {
    let ((), report) = measure("load", || drop(block(MIB)));
    report.check(&Budget::new().heap(1 << 20)).unwrap();
    let error = report.check(&Budget::new().heap((1 << 20) - 1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "load: heap peak 1048576 bytes is over its budget of 1048575 bytes"
    );
}

#[test]
fn a_failure_names_every_figure_that_is_over() {
    let ((), report) = measure("nap", || thread::sleep(Duration::from_millis(2)));
    report.check(&Budget::new().rss_pct(100.0).time(Duration::MAX)).unwrap();

    let budget = Budget::new().heap(0).rss(1024).time(Duration::from_millis(1));
    let error = report.check(&budget).unwrap_err().to_string();
    assert!(error.starts_with("nap: RSS "), "{error}");
    assert!(error.contains("is over its budget of 1.00 KiB; time "), "{error}");
    assert!(error.ends_with("is over its budget of 1.0 ms"), "{error}");
}

#[test]
fn an_absent_figure_and_a_meaningless_limit_never_pass() {
    let ((), report) = measure("cpu", || ());
    let error = report.check(&Budget::new().vram(u64::MAX)).unwrap_err().to_string();
    assert!(error.ends_with("no device is in use"), "{error}");
    assert!(report.check(&Budget::new().rss_pct(f64::NAN)).is_err());
}

#[test]
fn heap_budgets_hold_beside_parallel_tests() {
    let all_hold = Barrier::new(8);
    thread::scope(|threads| {
        for mib in 1..=8 {
            let all_hold = &all_hold;
            threads.spawn(move || {
                let ((), report) = measure("test", || {
                    let _held = block(mib * MIB);
                    all_hold.wait();
                });
                report.check(&Budget::new().heap((mib * MIB) as u64)).unwrap();
                report.check(&Budget::new().heap((mib * MIB - 1) as u64)).unwrap_err();
            });
        }
    });
}

#[track_resources(budget(heap = "2 MiB"))]
fn spike(mib: i64) {
    drop(block(mib * MIB));
}

#[test]
fn the_option_warns_of_a_call_that_is_over_and_of_no_other() {
    let events = Events::during(|| (1..=3).for_each(spike));
    let [warning] = &events.with_target("memtrace::budget")[..] else { panic!("{events:?}") };
    assert_eq!(warning.level, tracing::Level::WARN);
    assert_eq!(
        warning.fields["message"],
        "spike: heap peak 3.00 MiB is over its budget of 2.00 MiB"
    );
    let typed = ["scope", "budget", "value", "limit", "unit"].map(|name| &*warning.fields[name]);
    assert_eq!(typed, ["\"spike\"", "\"heap\"", "3145728.0", "2097152.0", "\"bytes\""]);
}

#[test]
fn the_option_works_when_only_warnings_are_on() {
    let with_init = isolated_with(&[("RUST_LOG", "warn"), ("RANK", "2")], || {
        let _memtrace = memtrace::init();
        spike(3);
    });
    let with_own_subscriber = isolated(|| {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::WARN)
            .with_writer(std::io::stderr)
            .init();
        spike(3);
    });
    for child in [with_init, with_own_subscriber] {
        assert_eq!(child.stderr.lines().count(), 1, "{}", child.stderr);
        assert_eq!(child.lines_with("spike: heap peak 3.00 MiB is over").len(), 1);
    }
}

#[test]
fn the_option_says_once_that_it_cannot_check_an_absent_figure() {
    let child = isolated(|| {
        Events::during(|| (0..3).for_each(|_| resource_scope!("gpu", budget(vram = "80%"), {})));
    });
    assert_eq!(child.lines_with("gpu: VRAM peak cannot be checked").len(), 1, "{}", child.stderr);
}
