//! The `budget(...)` option warns when, and only when, a limit is passed.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use memtrace::{resource_scope, track_resources};
use test_support::{Events, MIB, isolated};
use tracing::Level;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOCATOR: memtrace::Allocator = memtrace::Allocator::system();

fn spike(bytes: u64) {
    black_box(Vec::<u8>::with_capacity(bytes as usize));
}

fn warnings(events: &Events) -> Vec<String> {
    let warnings = events.with_target("memtrace::budget");
    assert!(warnings.iter().all(|event| event.level == Level::WARN));
    warnings.iter().map(|event| event.fields["message"].clone()).collect()
}

#[track_caller]
fn assert_one_warning_says(words: &[&str], work: impl FnOnce()) {
    let warnings = warnings(&Events::during(work));
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    for word in words {
        assert!(warnings[0].contains(word), "no {word:?} in {warnings:?}");
    }
}

#[track_resources(budget(heap = "2 MiB"))]
fn load(bytes: u64) {
    spike(bytes);
}

#[test]
fn a_heap_budget_holds_to_the_byte() {
    assert_eq!(warnings(&Events::during(|| load(2 * MIB))), [""; 0]);
    assert_one_warning_says(&[], || load(2 * MIB + 1));
}

#[test]
fn a_warning_names_the_scope_the_figure_and_the_limit() {
    assert_one_warning_says(&["load", "heap", "3.00 MiB", "2.00 MiB"], || load(3 * MIB));
}

#[test]
fn a_decimal_unit_is_smaller_than_its_binary_neighbour() {
    assert_one_warning_says(&["decimal"], || {
        resource_scope!("decimal", fast, budget(heap = "2 MB"), { spike(2_000_001) });
    });
}

#[test]
fn a_time_budget_warns_of_a_slow_call() {
    assert_one_warning_says(&["slow", "time"], || {
        let _patient = resource_scope!("patient", budget(time = "1 h"));
        resource_scope!("slow", budget(time = "1 ms"), { thread::sleep(Duration::from_millis(5)) });
    });
}

#[test]
fn an_rss_budget_is_a_size_or_a_share_of_the_memory_limit() {
    assert_one_warning_says(&["size", "RSS"], || {
        let _roomy = resource_scope!("roomy", budget(rss = "1 TiB"));
        resource_scope!("size", budget(rss = "1 KiB"), {});
    });
    assert_one_warning_says(&["share", "RSS"], || {
        let _roomy = resource_scope!("roomy", budget(rss = "100%"));
        resource_scope!("share", budget(rss = "0.000001%"), {});
    });
}

#[test]
fn a_future_has_a_budget_too() {
    #[track_resources(budget(heap = "1 MiB", time = "1 h"))]
    async fn serve() {
        tokio::task::yield_now().await;
        spike(2 * MIB);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_one_warning_says(&["serve", "heap"], || runtime.block_on(serve()));
}

#[test]
fn a_budget_is_checked_when_only_warnings_are_logged() {
    isolated(|| {
        let events = Events::default();
        let subscriber = tracing_subscriber::registry().with(LevelFilter::WARN);
        tracing::subscriber::set_global_default(subscriber.with(events.clone())).unwrap();
        load(3 * MIB);
        assert_eq!(warnings(&events).len(), 1);
        assert!(events.with_target("memtrace").is_empty());
    });
}

#[test]
fn every_does_not_hide_a_peak_from_the_budget() {
    assert_one_warning_says(&["step", "heap"], || {
        for bytes in [0, 2 * MIB, 0, 0] {
            resource_scope!("step", every = 4, budget(heap = "1 MiB"), { spike(bytes) });
        }
    });
}
