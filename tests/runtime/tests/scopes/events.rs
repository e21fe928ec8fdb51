//! What any subscriber sees.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use memtrace::{Budget, FieldValue, Report, measure, resource_scope};
use test_support::{Events, collect, isolated};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, dynamic_filter_fn};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[test]
fn a_figure_that_is_not_known_has_no_field() {
    let events = Events::during(|| {
        resource_scope!("full", {});
        resource_scope!("fast", fast, level = "debug", {});
    });
    let [full, fast] = &events.with_target("memtrace")[..] else { panic!("{events:?}") };
    let names = |event: &test_support::Event| event.fields.keys().copied().collect::<Vec<_>>();
    assert_eq!(
        names(full),
        [
            "elapsed_ns",
            "message",
            "path",
            "rss_bytes",
            "rss_delta_bytes",
            "rss_peak_bytes",
            "rss_peak_exact",
            "scope"
        ]
    );
    assert_eq!(names(fast), ["elapsed_ns", "message", "path", "scope"]);
    assert_eq!((full.level, fast.level), (Level::INFO, Level::DEBUG));
}

#[test]
fn without_the_allocator_a_heap_budget_fails_and_says_why() {
    let ((), report) = measure("load", || ());
    assert_eq!(
        (report.heap_delta_bytes, report.process_heap_bytes, report.heap_live_bytes),
        (None, None, None)
    );
    let error = report.check(&Budget::new().heap(u64::MAX)).unwrap_err();
    assert!(error.to_string().contains("`memtrace::Allocator` is not the global allocator"));
}

#[test]
fn measure_needs_no_subscriber_and_knows_its_caller() {
    let (nap, line) = (Duration::from_millis(20), line!() + 1);
    let ((), report) = measure("nap", || std::thread::sleep(nap));
    assert!(report.elapsed() >= nap);
    assert_eq!((&*report.file, report.line), (file!(), line));
    assert!(report.rss_bytes > Some(0) && report.rss_bytes < report.memory_limit_bytes);
}

#[test]
fn a_report_survives_serde_with_its_fields_under_their_own_key() {
    let (epoch, huge, loss, absent) = (3_u32, u64::MAX, f32::NAN, None::<u8>);
    let reports = collect(|| {
        resource_scope!("step", fields(epoch, huge, lr = 0.5, ok = true, shape = ?[2, 3], absent), {});
        resource_scope!("diverged", fields(loss), {});
    });
    let json = serde_json::to_value(&reports).unwrap();
    let fields =
        serde_json::json!({"epoch": 3, "huge": huge, "lr": 0.5, "ok": true, "shape": "[2, 3]"});
    assert_eq!((&json[0]["fields"], &json[1]["fields"]["loss"]), (&fields, &"NaN".into()));

    let text = serde_json::to_string(&reports[0]).unwrap();
    assert_eq!(serde_json::from_str::<Report>(&text).unwrap(), reports[0]);
    assert_eq!(reports[0].fields.get("epoch"), Some(&FieldValue::Int(3)));
}

#[test]
fn the_event_is_inside_the_callers_span() {
    struct SpanNames(Arc<Mutex<Vec<&'static str>>>);
    impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for SpanNames {
        fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, S>) {
            self.0.lock().unwrap().extend(context.event_span(event).map(|span| span.name()));
        }
    }

    let names = Arc::default();
    let _default = tracing_subscriber::registry().with(SpanNames(Arc::clone(&names))).set_default();
    tracing::info_span!("epoch").in_scope(|| resource_scope!("step", {}));
    assert_eq!(*names.lock().unwrap(), ["epoch"]);
}

#[test]
fn the_next_log_line_arrives_under_per_layer_filters() {
    isolated(|| {
        let (logs, scopes) = (Events::default(), Events::default());
        // Dynamic filters are asked at every event, and remember their answer until it is dispatched.
        tracing_subscriber::registry()
            .with(logs.clone().with_filter(dynamic_filter_fn(|event, _| event.target() == "app")))
            .with(scopes.clone().with_filter(dynamic_filter_fn(|event, _| event.target() != "app")))
            .init();
        resource_scope!("outer", {
            tracing::info!(target: "app", "inside");
            resource_scope!("inner", every = 2, {});
            tracing::info!(target: "app", "between");
        });
        tracing::info!(target: "app", "after");
        assert_eq!((logs.with_target("app").len(), logs.with_target("memtrace").len()), (3, 0));
        assert_eq!((scopes.with_target("app").len(), scopes.with_target("memtrace").len()), (0, 1));
    });
}

#[test]
fn a_scope_follows_a_filter_that_changes_at_run_time() {
    isolated(|| {
        let step = || resource_scope!("step", {});
        step();
        let events = Events::default();
        let (filter, handle) = tracing_subscriber::reload::Layer::new(LevelFilter::WARN);
        tracing_subscriber::registry().with(filter).with(events.clone()).init();
        for level in [LevelFilter::INFO, LevelFilter::WARN, LevelFilter::INFO] {
            handle.reload(level).unwrap();
            step();
        }
        assert_eq!(events.with_target("memtrace").len(), 2);
    });
}

#[test]
fn a_thread_with_no_subscriber_does_not_turn_a_scope_off_for_one_that_has() {
    isolated(|| {
        let step = || resource_scope!("step", {});
        let reports = collect(|| {
            std::thread::spawn(step).join().unwrap();
            step();
        });
        assert_eq!(reports.len(), 1);
    });
}

#[test]
fn a_subscriber_that_panics_during_a_panic_does_not_abort() {
    struct Fragile;
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Fragile {
        fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
            panic!("the subscriber's");
        }
    }

    isolated(|| {
        tracing_subscriber::registry().with(Fragile).init();
        let panic =
            std::panic::catch_unwind(|| resource_scope!("step", { panic!("the program's") }));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"the program's"));
        assert_eq!(collect(|| resource_scope!("next", {}))[0].path, "next");
    });
}

#[test]
fn a_fast_scope_reads_nothing_from_the_kernel() {
    fn reads_so_far() -> Option<u64> {
        let counts = std::fs::read_to_string("/proc/thread-self/io").ok()?;
        counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok())
    }
    let reads_during = |scope: fn()| {
        let before = reads_so_far()?;
        assert_eq!(collect(|| (0..1000).for_each(|_| scope())).len(), 1000);
        Some(reads_so_far()? - before)
    };
    let (Some(default), Some(fast)) = (
        reads_during(|| resource_scope!("default", {})),
        reads_during(|| resource_scope!("fast", fast, {})),
    ) else {
        return test_support::skip("this kernel does not count a thread's reads");
    };
    assert!(default >= 2000 && fast < 10, "{default} and {fast}");
}
