//! Real runs in which the process's total misleads, and the owners tell.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::Mutex;
use std::time::Duration;

use memtrace::layer::Summary;
use memtrace::summary::{Overview, Resource};
use memtrace::{resource_scope, track_resources};
use runtime_tests::{MIB, block};
use test_support::{isolated, isolated_until};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

const KIB: i64 = 1 << 10;

pub fn overview_of(program: impl FnOnce()) -> Overview {
    let summary = Summary::new();
    let _default = tracing_subscriber::registry().with(summary.clone()).set_default();
    program();
    summary.overview()
}

#[track_caller]
fn assert_healthy(program: impl FnOnce()) {
    let overview = overview_of(program);
    assert!(overview.leaks.is_empty(), "{overview}");
}

/// Asserts one verdict, which names `owner` alone and has the rate to within `percent`.
#[track_caller]
fn assert_leaks(overview: &Overview, owner: &str, bytes_per_call: i64, percent: u64) {
    let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
    let owners: Vec<_> = leak.still_live.iter().map(|owner| &*owner.path).collect();
    assert_eq!((leak.resource, owners), (Resource::Heap, vec![owner]), "{overview}");
    let expected = bytes_per_call as u64;
    assert!(leak.bytes_per_call.abs_diff(expected) <= expected * percent / 100, "{overview}");
}

/// Numbers below a bound, the same for one seed.
fn draws(mut state: u64) -> impl FnMut(i64) -> i64 {
    move |bound| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as i64 % bound
    }
}

#[track_resources]
async fn rerank(id: i64, leaked_kib: usize) {
    let texts = resource_scope!("tokenize", { block((1 + id * 7 % 4) * MIB) });
    tokio::time::sleep(Duration::from_millis(1 + id as u64 * 13 % 9)).await;
    resource_scope!("metrics", { (0..leaked_kib).for_each(|_| std::mem::forget(block(KIB))) });
    black_box(texts);
}

/// Sixteen clients, which each hold megabytes while they wait.
fn serve(leaked_kib: usize) -> Overview {
    let summary = Summary::new();
    tracing_subscriber::registry().with(summary.clone()).init();
    let client = move |client: i64| async move {
        for request in 0..60 {
            rerank(client * 201 + request, leaked_kib).await;
        }
    };
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build();
    runtime.unwrap().block_on(async {
        for task in (0..16).map(|number| tokio::spawn(client(number))).collect::<Vec<_>>() {
            task.await.unwrap();
        }
    });
    summary.overview()
}

#[test]
fn a_busy_server_gets_neither_verdict_nor_warning() {
    assert_eq!(isolated(|| assert_eq!(serve(0).leaks, [])).stderr, "");
}

#[test]
fn a_servers_leak_of_small_blocks_gets_one_verdict_and_one_warning() {
    let child = isolated_until(|wait_for| {
        assert_leaks(&serve(90), "rerank/metrics", 90 * KIB, 15);
        wait_for("RISING");
    });
    let warnings =
        ["RISING", "allocated in rerank/metrics"].map(|text| child.lines_with(text).len());
    assert_eq!(warnings, [1, 1], "{}", child.stderr);
}

/// Eight requests are in flight at a time, with buffers from the scope that may leak.
fn uneven_requests(leaked: i64) {
    let (mut draw, mut in_flight) = (draws(1), VecDeque::new());
    for _ in 0..20_000 {
        in_flight.push_front(resource_scope!("request", fast, {
            std::mem::forget(block(leaked));
            block(64 * KIB + draw(4 * MIB))
        }));
        in_flight.truncate(8);
    }
}

#[test]
fn requests_of_uneven_size_are_healthy() {
    assert_eq!(isolated(|| assert_healthy(|| uneven_requests(0))).stderr, "");
}

#[test]
fn a_few_bytes_a_request_are_found_among_buffers_of_megabytes() {
    isolated(|| assert_leaks(&overview_of(|| uneven_requests(200)), "request", 200, 45));
}

#[test]
fn what_one_step_or_a_final_evaluation_gathers_and_frees_is_no_leak() {
    let gather = |name: &'static str, calls| -> Vec<_> {
        (0..calls).map(|_| resource_scope!(name, { block(4 * MIB) })).collect()
    };
    isolated(|| assert_healthy(|| resource_scope!("step", { drop(gather("layer", 23)) })));
    isolated(|| {
        assert_healthy(|| {
            (0..50).for_each(|_| resource_scope!("step", { drop(block(MIB)) }));
            resource_scope!("evaluate", { drop(gather("predict", 200)) });
        });
    });
}

#[test]
fn a_leak_that_the_program_frees_on_its_way_out_is_still_one() {
    isolated(|| {
        let overview = overview_of(|| {
            let _kept: Vec<_> = (0..60).map(|_| resource_scope!("step", { block(MIB) })).collect();
        });
        assert_leaks(&overview, "step", MIB, 1);
    });
}

#[test]
fn a_leak_between_the_steps_is_that_of_the_scope_that_runs_them() {
    isolated(|| {
        let overview = overview_of(|| {
            let _train = resource_scope!("train");
            for _ in 0..40 {
                resource_scope!("step", { drop(block(8 * MIB)) });
                std::mem::forget(block(MIB));
            }
        });
        assert_leaks(&overview, "train", MIB, 1);
    });
}

#[test]
fn epochs_with_run_time_names_that_free_what_they_gather_are_healthy() {
    let child = isolated(|| {
        assert_healthy(|| {
            for number in 0..5 {
                let _epoch = resource_scope!(format!("epoch {number}"));
                let _gathered: Vec<_> =
                    (0..100).map(|_| resource_scope!("batch", { block(MIB) })).collect();
            }
        });
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_full_ring_of_random_items_is_healthy() {
    isolated(|| {
        for seed in 0..20 {
            let (mut draw, mut ring) = (draws(seed), VecDeque::new());
            assert_healthy(|| {
                for _ in 0..400 + 40 * seed {
                    ring.push_front(resource_scope!("push", fast, { block(1 + draw(MIB)) }));
                    ring.truncate(300);
                }
            });
        }
    });
}

#[test]
fn a_small_leak_is_found_under_uneven_batches_and_beside_a_queue() {
    isolated(|| {
        for (seed, leaked, depth) in
            (0..20).flat_map(|seed| [(seed, 48 * KIB, 1), (seed, 256 * KIB, 8)])
        {
            let (mut draw, mut queue, mut kept) = (draws(seed), VecDeque::new(), Vec::new());
            let overview = overview_of(|| {
                for _ in 0..100 {
                    for _ in queue.len() as i64..=draw(depth) {
                        queue.push_back(resource_scope!("fetch", fast, {
                            block(MIB + draw(64 * MIB))
                        }));
                    }
                    kept.push(resource_scope!("step", fast, { block(leaked) }));
                    queue.pop_front();
                }
            });
            assert_leaks(&overview, "step", leaked, 10);
        }
    });
}

#[test]
fn batches_that_grow_are_a_note_and_no_leak() {
    isolated(|| {
        let mut batch = Vec::new();
        let overview = overview_of(|| {
            (1..100).for_each(|step| batch = resource_scope!("batch", { block(step * MIB) }));
        });
        assert!(overview.leaks.is_empty(), "{overview}");
        assert!(overview.to_string().contains("note: growing buffers"), "{overview}");
    });
}

#[test]
fn ever_longer_requests_get_no_warning_and_a_later_leak_gets_one() {
    let child = isolated_until(|wait_for| {
        let overview = overview_of(|| {
            for tokens in [40, 100, 250, 600, 1500] {
                let _request = resource_scope!("request");
                let _cache: Vec<_> =
                    (0..tokens).map(|_| resource_scope!("token", { block(MIB) })).collect();
            }
            (0..100).for_each(|_| std::mem::forget(resource_scope!("log", { block(MIB) })));
            wait_for("RISING log");
        });
        assert_leaks(&overview, "log", MIB, 1);
    });
    assert_eq!(child.lines_with("RISING").len(), 1, "{}", child.stderr);
}

#[test]
fn a_subscriber_that_keeps_every_event_is_growth_outside_scopes() {
    struct Keeper(Mutex<Vec<Vec<u8>>>);

    impl<S: Subscriber> Layer<S> for Keeper {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            self.0.lock().unwrap().push(block(2 * KIB));
        }
    }

    isolated(|| {
        let summary = Summary::new();
        tracing_subscriber::registry().with(summary.clone()).with(Keeper(Mutex::default())).init();
        (0..3000).for_each(|_| resource_scope!("step", fast, { drop(block(MIB)) }));
        let overview = summary.overview();
        let [leak] = &overview.leaks[..] else { panic!("expected one leak in\n{overview}") };
        assert!(matches!(&leak.still_live[..], [owner] if owner.path.is_empty()), "{leak}");
    });
}

#[test]
fn the_summarys_own_rows_are_no_leak() {
    isolated(|| {
        assert_healthy(|| {
            for call in 0..250 * 70 {
                let _step = resource_scope!("step", fast);
                resource_scope!(format!("part {}", call / 70), fast, {});
            }
        });
    });
}

#[test]
fn four_rising_calls_are_too_few_to_judge() {
    isolated(|| {
        let overview = overview_of(|| {
            (0..4).for_each(|_| std::mem::forget(resource_scope!("step", { block(200 * MIB) })));
        });
        let text = overview.to_string();
        assert!(text.contains("too few calls to judge: heap +200 MiB a call"), "{text}");
        assert!(overview.leaks.is_empty() && !overview.is_conclusive());
    });
}

#[test]
fn what_memtrace_keeps_for_more_and_more_open_futures_is_no_leak() {
    #[track_resources]
    async fn connection() {
        std::future::pending::<()>().await;
    }

    isolated(|| {
        let mut connections: Vec<_> = (0..20_000).map(|_| Box::pin(connection())).collect();
        let overview = overview_of(|| {
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            for newcomers in connections.chunks_mut(100) {
                resource_scope!("step", {});
                assert!(newcomers.iter_mut().all(|it| it.as_mut().poll(&mut context).is_pending()));
            }
        });
        let heap = overview.peak(Resource::Heap).unwrap();
        assert!(heap.bytes > 16 << 20, "too little to be taken for a leak:\n{overview}");
        assert_eq!(overview.leaks, [], "{overview}");
    });
}
