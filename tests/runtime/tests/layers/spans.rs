//! Spans as scopes.

use std::sync::Barrier;
use std::task::{Context, Waker};
use std::thread;
use std::time::Instant;

use memtrace::layer::{Collector, Spans, Summary};
use memtrace::summary::Resource;
use memtrace::{FieldValue, Report, Waiting, resource_scope, track_resources};
use runtime_tests::{MIB, assert_mib, block};
use test_support::{Events, isolated, only};
use tokio::task::yield_now;
use tracing::{Instrument, Span, debug_span, field, info_span, instrument, trace_span};
use tracing_subscriber::prelude::*;

const HERE: &str = module_path!();

/// Runs `work` under a global subscriber, which every thread has, and then `check` on its reports.
fn with(spans: Spans, work: impl FnOnce(), check: impl FnOnce(&[Report])) {
    let child = isolated(|| {
        let collector = Collector::new();
        tracing_subscriber::registry().with(spans).with(collector.clone()).init();
        work();
        check(&collector.reports());
    });
    assert_eq!(child.stderr, "");
}

fn with_spans(work: impl FnOnce(), check: impl FnOnce(&[Report])) {
    with(Spans::new(HERE), work, check);
}

fn paths(reports: &[Report]) -> Vec<&str> {
    reports.iter().map(|report| &*report.path).collect()
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap().block_on(future)
}

/// Holds `mib` MiB over many polls.
async fn serve(mib: i64) {
    let _held = block(mib * MIB);
    for _ in 0..20 {
        yield_now().await;
    }
}

#[test]
fn each_entry_of_a_kept_span_is_a_call_among_the_programs_own() {
    let work = || {
        // Never closed, as a model's are not until the program ends.
        let spans = Box::leak(Box::new([trace_span!("layer"), debug_span!("norm")]));
        for mib in [2, 5] {
            let _step = resource_scope!("step");
            let _layer = spans[0].enter();
            let _kept = spans[1].in_scope(|| resource_scope!("mine", { block(mib * MIB) }));
        }
    };
    with_spans(work, |reports| {
        let step = ["step/layer/norm/mine", "step/layer/norm", "step/layer", "step"];
        assert_eq!(paths(reports), step.repeat(2));
        for (norm, layer, mib) in [(&reports[1], &reports[2], 2), (&reports[5], &reports[6], 5)] {
            assert_mib(norm.heap_delta_bytes, mib);
            assert_mib(layer.heap_delta_bytes, 0);
            assert_mib(layer.heap_peak_delta_bytes, mib);
            assert_eq!((layer.rss_bytes, &*layer.file), (None, file!()));
        }
    });
}

#[test]
fn only_the_chosen_targets_and_levels_are_scopes() {
    let work = || {
        for span in [trace_span!("fine"), debug_span!("coarse"), info_span!(target: "other", "far")]
        {
            span.in_scope(|| ());
        }
    };
    let spans = Spans::new(&format!("{HERE}=debug")).sync(Waiting::AtEdges);
    with(spans, work, |reports| {
        assert_eq!(paths(reports), ["coarse"]);
        assert!(reports[0].rss_bytes.is_some(), "it was asked to measure in full");
    });
}

#[test]
fn an_instrumented_future_is_one_call_however_often_it_is_polled() {
    #[instrument]
    async fn request(mib: i64) {
        serve(mib).instrument(debug_span!("model")).await;
    }
    let work = || {
        let _main = resource_scope!("main");
        block_on(async {
            for task in [3, 7].map(|mib| tokio::spawn(request(mib))) {
                task.await.unwrap();
            }
            let made_earlier = serve(2).instrument(info_span!("inner"));
            resource_scope!("outer", async {
                made_earlier.await;
            })
            .await;
        });
    };
    with_spans(work, |reports| {
        let mut sorted = paths(reports);
        sorted.sort_unstable();
        assert_eq!(sorted[..3], ["main", "main/outer", "main/outer/inner"]);
        assert_eq!(sorted[3..], ["request", "request", "request/model", "request/model"]);
        for report in reports.iter().filter(|report| report.path == "request") {
            let Some(&FieldValue::Int(mib)) = report.fields.get("mib") else { panic!() };
            assert_mib(report.heap_peak_delta_bytes, mib);
            assert_mib(report.heap_delta_bytes, 0);
            assert!(report.is_async);
        }
    });
}

#[test]
fn a_future_that_is_dropped_half_way_is_credited_with_what_it_frees() {
    let work = || {
        let mut future = Box::pin(serve(4).instrument(info_span!("request")));
        assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let _between_polls = block(9 * MIB);
        drop(future);
    };
    with_spans(work, |reports| {
        assert_mib(only(reports, "request").heap_peak_delta_bytes, 4);
        assert_mib(only(reports, "request").heap_delta_bytes, 0);
    });
}

#[test]
fn the_user_can_say_which_spans_are_futures() {
    let work = || {
        block_on(serve(1).instrument(trace_span!("request")));
        let kept = info_span!("layer");
        (0..3).for_each(|_| kept.in_scope(|| ()));
    };
    with(Spans::new(HERE).futures(|span| span.name() == "request"), work, |reports| {
        assert_eq!(paths(reports), ["request", "layer", "layer", "layer"]);
    });
}

#[test]
fn a_call_ends_at_its_last_exit_and_not_when_its_span_is_dropped() {
    let taken = std::cell::Cell::new(0);
    let work = || {
        let (span, start) = (info_span!("load"), Instant::now());
        span.in_scope(|| ());
        taken.set(start.elapsed().as_nanos());
        thread::sleep(start.elapsed() * 10);
    };
    with_spans(work, |reports| {
        let load = only(reports, "load");
        assert!(u128::from(load.elapsed_ns) <= taken.get() && !load.is_async, "{load:?}");
    });
}

#[test]
fn exits_out_of_order_each_end_their_own_call() {
    let work = || {
        let first = trace_span!("first").entered();
        let _early = block(2 * MIB);
        let second = trace_span!("second").entered();
        let _both = block(3 * MIB);
        drop(first);
        let _late = block(4 * MIB);
        drop(second);
        trace_span!("after").in_scope(|| ());
    };
    with_spans(work, |reports| {
        assert_eq!(paths(reports), ["first", "first/second", "after"]);
        assert_mib(reports[0].heap_delta_bytes, 5);
        assert_mib(reports[1].heap_delta_bytes, 7);
    });
}

#[test]
fn a_span_that_is_exited_on_another_thread_does_not_stay_open() {
    let work = || {
        let span = trace_span!("moved");
        let entered = span.enter();
        thread::scope(|threads| drop(threads.spawn(move || drop(entered))));
        trace_span!("after").in_scope(|| ());
    };
    with_spans(work, |reports| assert_eq!(paths(reports), ["moved", "after"]));
}

#[test]
fn a_kept_span_that_is_entered_again_is_a_recursion() {
    let work = || {
        let span = trace_span!("layer");
        span.in_scope(|| (block(2 * MIB), span.in_scope(|| block(3 * MIB))));
    };
    with_spans(work, |reports| {
        let calls: Vec<_> = reports.iter().map(|it| (&*it.path, it.recursive)).collect();
        assert_eq!(calls, [("layer", true), ("layer", false)]);
        assert_mib(reports[0].heap_delta_bytes, 3);
        assert_mib(reports[1].heap_delta_bytes, 5);
    });
}

/// Two threads are in `span` at once, the second of them twice over, and keep 2 and 3 MiB.
fn on_two_threads(span: &Span) {
    let both_are_in = Barrier::new(2);
    let keep = |mib| {
        let _entered = span.enter();
        let _again = (mib == 3).then(|| span.enter());
        both_are_in.wait();
        block(mib * MIB).leak();
        both_are_in.wait();
    };
    thread::scope(|threads| drop([2, 3].map(|mib| threads.spawn(move || keep(mib)))));
}

#[test]
fn a_kept_span_on_two_threads_is_a_call_on_each() {
    with_spans(
        || on_two_threads(&trace_span!("layer")),
        |reports| {
            let mut kept: Vec<_> = (reports.iter())
                .map(|it| (it.heap_delta_bytes.unwrap() / MIB, it.recursive))
                .collect();
            kept.sort_unstable();
            assert_eq!(kept, [(2, false), (3, false), (3, true)]);
        },
    );
}

#[test]
fn a_requests_span_on_two_threads_is_one_call_that_counts_both() {
    with_spans(
        || on_two_threads(&info_span!("request")),
        |reports| assert_mib(only(reports, "request").heap_delta_bytes, 5),
    );
}

#[test]
fn a_function_with_both_attributes_is_one_call_with_our_options() {
    #[instrument]
    #[track_resources]
    fn above() {}

    #[track_resources]
    #[tracing::instrument(level = "trace", name = "renamed")]
    fn below() {}

    #[instrument]
    #[track_resources]
    async fn async_above() {
        serve(1).await;
    }

    #[track_resources]
    #[instrument]
    async fn async_below() {
        serve(1).await;
    }

    let names = ["above", "below", "async_above", "async_below"];
    let work = || {
        for _ in 0..2 {
            let _step = trace_span!("step").entered();
            above();
            below();
            block_on(async_above());
            block_on(async_below());
        }
    };
    with_spans(work, |reports| {
        let step = names.map(|name| format!("step/{name}")).into_iter().chain(["step".into()]);
        assert_eq!(paths(reports), step.cycle().take(10).collect::<Vec<_>>());
        assert!(reports.iter().all(|it| it.rss_bytes.is_some() == (it.path != "step")));
    });
}

#[test]
fn a_scope_has_its_spans_fields_and_the_event_keeps_its_own() {
    isolated(|| {
        let events = Events::default();
        tracing_subscriber::registry().with(Spans::new(HERE)).with(events.clone()).init();
        let (path, prompt) = ("weights.bin", "x".repeat(1 << 20));
        let kept = trace_span!("layer", index = 3, path, prompt, tokens = field::Empty);
        kept.in_scope(|| ());
        kept.in_scope(|| kept.record("tokens", 12));
        info_span!("request", tokens = field::Empty).in_scope(|| {
            Span::current().record("tokens", 7);
        });

        let events = events.with_target("memtrace");
        let field = |at: usize, name| events[at].fields.get(name).map(|it| it.trim_matches('"'));
        assert_eq!(
            ["index", "path", "span.path"].map(|it| field(0, it).unwrap()),
            ["3", "layer", path]
        );
        assert_eq!([0, 1, 2].map(|at| field(at, "tokens")), [None, Some("12"), Some("7")]);
        assert!(field(0, "prompt").unwrap().len() < 4096);
        assert_eq!(
            [events[0].level, events[2].level],
            [tracing::Level::TRACE, tracing::Level::INFO]
        );
    });
}

#[test]
fn a_span_adds_nothing_to_the_figures_around_it() {
    let work = || {
        let (kept, step) = (trace_span!("layer", index = 1), || info_span!("part", size = 2));
        for _ in 0..3 {
            resource_scope!("step", { kept.in_scope(|| step().in_scope(|| ())) });
        }
    };
    // The first call pays for the registry's own tables.
    with_spans(work, |reports| {
        for report in &reports[3..] {
            assert_eq!(
                (report.heap_delta_bytes, report.heap_allocs),
                (Some(0), Some(0)),
                "{report}"
            );
        }
    });
}

#[test]
fn a_layer_owns_its_part_of_the_peak_and_is_named_in_a_leak() {
    isolated(|| {
        let summary = Summary::new();
        // A second layer that chooses the same spans doubles nothing.
        let spans = Spans::new(HERE).and_then(Spans::new("trace"));
        tracing_subscriber::registry().with(spans).with(summary.clone()).init();
        let [model, attention, mlp] =
            [trace_span!("model"), trace_span!("attn"), trace_span!("mlp")];
        let mut cache = Vec::new();
        for _ in 0..100 {
            let _entered = model.enter();
            cache.push(attention.in_scope(|| block(MIB)));
            mlp.in_scope(|| drop(block(8 * MIB)));
        }

        let overview = summary.overview();
        assert_eq!(overview.scope("model/mlp").unwrap().calls, 100);
        let owners = &overview.peak(Resource::Heap).unwrap().owners;
        let largest: Vec<_> = owners.iter().map(|it| (&*it.path, it.bytes >> 20)).take(2).collect();
        assert_eq!(largest, [("model/attn", 100), ("model/mlp", 8)]);
        assert_eq!(overview.leaks.len(), 1);
        assert_eq!(overview.leaks[0].still_live[0].path, "model/attn");
    });
}
