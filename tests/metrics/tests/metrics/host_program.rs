//! The layer changes nothing in the program, whatever its exporter does.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use memtrace::layer::Metrics;
use memtrace::{measure, resource_scope};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use test_support::isolated;
use tracing_subscriber::prelude::*;

use crate::{Exporter, wait_for};

/// An exporter that runs a closure for each gauge.
struct OnGauge<F>(F);

impl<F: Fn()> Recorder for OnGauge<F> {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        self.0();
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

/// Installs an exporter that runs `work`, and gives the wait for it to have begun that `n` times.
fn exporter_that(work: impl Fn() + Sync + 'static) -> impl Fn(usize) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&calls);
    let exporter = OnGauge(move || {
        counted.fetch_add(1, Ordering::Relaxed);
        work();
    });
    assert!(metrics::set_global_recorder(exporter).is_ok());
    move |n| wait_for("the exporter", || (calls.load(Ordering::Relaxed) >= n).then_some(()))
}

#[test]
fn an_exporter_that_is_installed_late_gets_all_that_came_before() {
    isolated(|| {
        tracing_subscriber::registry().with(Metrics::new()).init();
        resource_scope!("early", {});
        // Usually long enough for an update to go to no exporter. The test holds either way.
        std::thread::sleep(std::time::Duration::from_secs(2));
        let page = Exporter::install().fresh_page();
        assert_eq!(page.count(r#"scope_calls_total{scope="early"}"#), 1);
        assert!(page.0.contains("# HELP memtrace_scope_calls_total Finished calls"), "{}", page.0);
    });
}

#[test]
fn a_layer_that_is_loaded_later_publishes() {
    isolated(|| {
        let (layer, handle) = tracing_subscriber::reload::Layer::new(None::<Metrics>);
        tracing_subscriber::registry().with(layer).init();
        handle.reload(Some(Metrics::new())).unwrap();
        resource_scope!("step", {});
        let page = Exporter::install().fresh_page();
        assert_eq!(page.count(r#"scope_calls_total{scope="step"}"#), 1);
    });
}

#[test]
fn scopes_and_the_layers_drop_go_on_while_the_exporter_waits_for_the_programs_lock() {
    static LOCK: Mutex<()> = Mutex::new(());
    isolated(|| {
        let _held = LOCK.lock();
        let wait_for_calls = exporter_that(|| drop(LOCK.lock()));
        let subscriber = tracing_subscriber::registry().with(Metrics::new()).set_default();
        wait_for_calls(1);
        resource_scope!("step", {});
        drop(subscriber);
    });
}

#[test]
fn publishing_is_in_no_scopes_figures_even_if_the_exporter_has_scopes() {
    isolated(|| {
        let collector = memtrace::layer::Collector::new();
        tracing_subscriber::registry().with(Metrics::new()).with(collector.clone()).init();
        let wait_for_calls = exporter_that(|| resource_scope!("exporter", {}));
        let ((), report) = measure("waits", || {
            resource_scope!("inner", {});
            wait_for_calls(30);
        });
        assert_eq!((report.heap_allocs, report.heap_delta_bytes), (Some(0), Some(0)));
        let paths: Vec<_> = collector.reports().into_iter().map(|report| report.path).collect();
        assert!(paths.iter().all(|path| !path.contains("exporter")), "{paths:?}");
    });
}

#[cfg(target_os = "linux")]
mod on_linux {
    use super::*;

    fn publishers() -> usize {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = tasks.flat_map(|task| std::fs::read_to_string(task.path().join("comm")));
        names.filter(|name| name.trim_end() == "memtrace").count()
    }

    #[test]
    fn clones_share_one_thread_which_ends_with_the_last() {
        isolated(|| {
            let wait_for_calls = exporter_that(|| ());
            let metrics = Metrics::new();
            let subscriber = tracing_subscriber::registry().with(metrics.clone()).with(metrics);
            let subscriber = subscriber.set_default();
            wait_for_calls(1);
            assert_eq!(publishers(), 1);
            drop(subscriber);
            wait_for("the thread to end", || (publishers() == 0).then_some(()));
        });
    }

    #[test]
    fn a_program_that_holds_the_last_byte_lives_and_updates_resume_after_it() {
        // With one arena, the layer's thread has no memory of its own to fall back on.
        test_support::isolated_with(&[("MALLOC_ARENA_MAX", "1")], || {
            let exporter = Exporter::with_the_layer();
            for name in 0..200 {
                (0..20).for_each(|_| drop(measure(name.to_string(), || crate::block(40_000))));
            }
            let mut blocks = Vec::with_capacity(1 << 20);
            // It returns as an update ends, so none is under way while memory runs out.
            exporter.fresh_page();
            runtime_tests::limit_address_space(32 * test_support::MIB);
            for bytes in [30_000, 1000, 24] {
                let take = || {
                    let mut block = Vec::<u8>::new();
                    block.try_reserve_exact(bytes).is_ok().then_some(block)
                };
                blocks.extend(std::iter::from_fn(take));
            }
            std::thread::sleep(std::time::Duration::from_secs(5));
            drop(blocks);
            assert!(
                exporter.fresh_page().count(r#"failed_allocations_total{resource="heap"}"#) > 0
            );
        });
    }

    #[test]
    fn with_memtrace_off_there_is_no_thread() {
        isolated(|| {
            let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
            let before = threads();
            let _memtrace = memtrace::builder().enabled(false).init_with(Metrics::new());
            assert_eq!(threads(), before);
        });
    }
}
