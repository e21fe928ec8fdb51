//! Programs of shapes that a profiler easily misjudges.

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::Duration;
use std::{mem, thread};

use memtrace::layer::Summary;
use memtrace::summary::{Cause, Leak, Overview};
use memtrace::{resource_scope, track_resources};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use test_support::{KIB, MIB, isolated, isolated_with, seeded};
use tracing_subscriber::prelude::*;

fn block(bytes: u64) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes as usize))
}

/// For a process that has no other test in it.
fn overview_of(program: impl FnOnce()) -> Overview {
    let summary = Summary::new();
    let _default = tracing_subscriber::registry().with(summary.clone()).set_default();
    program();
    summary.overview()
}

/// The loop and the first owner of each.
fn named(verdicts: &[Leak]) -> Vec<(&str, &str)> {
    verdicts
        .iter()
        .map(|it| (&*it.path, it.still_live.first().map_or("", |owner| &*owner.path)))
        .collect()
}

/// A scope from one of two lines.
fn scope(name: &str, is_moved: bool) -> memtrace::ScopeGuard {
    if is_moved {
        return resource_scope!(name, fast);
    }
    resource_scope!(name, fast)
}

/// What a program does, whatever its scopes are called.
#[derive(Clone, Copy, Debug)]
struct Shape {
    calls: u64,
    /// The loop keeps this many of its blocks.
    capacity: usize,
    rounds: u64,
    frees_each_round: bool,
    calls_afterwards: u64,
}

/// The words, the figures and the owners' places among `names`, of each verdict.
fn verdicts(
    shape: Shape,
    names: [&str; 4],
    moved: [bool; 4],
) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let (open, mut kept) =
        (|index: usize| scope(names[index], moved[index]), VecDeque::with_capacity(2000));
    let Overview { leaks, kept: was_kept, .. } = overview_of(|| {
        for _ in 0..shape.rounds {
            let _round = open(0);
            for _ in 0..shape.calls {
                let _scopes = (open(1), open(2));
                kept.push_front(block(MIB));
                kept.truncate(shape.capacity);
            }
            kept.retain(|_| !shape.frees_each_round);
        }
        (0..shape.calls_afterwards).for_each(|_| drop(open(3)));
    });
    let depth = |path: &str| path.matches('/').count();
    let values = |(is_leak, it): (bool, &Leak)| {
        let owners: Vec<_> =
            it.still_live.iter().map(|owner| (depth(&owner.path), owner.bytes)).collect();
        (is_leak, depth(&it.path), it.bytes_per_call, it.calls, it.to_bytes, it.cause, owners)
    };
    leaks
        .iter()
        .map(|it| (true, it))
        .chain(was_kept.iter().map(|it| (false, it)))
        .map(values)
        .collect()
}

#[test]
fn renaming_every_scope_and_moving_it_to_another_line_changes_no_verdict() {
    isolated(|| {
        let shape =
            (8..200_u64, prop_oneof![Just(2000), 4..100_usize], 1..4_u64, any::<bool>(), 0..3_u64);
        let words = vec![
            "load",
            "init",
            "setup",
            "warm_up",
            "read_batch",
            "open_model",
            "step",
            "train",
            "evaluate",
            "x",
        ];
        let names = prop::sample::subsequence(words, 4).prop_shuffle();
        let (runs, with_a_verdict) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
        let property =
            |((calls, capacity, rounds, frees_each_round, afterwards), names, moved): (
                _,
                Vec<&str>,
                _,
            )| {
                let shape = Shape {
                    calls,
                    capacity,
                    rounds,
                    frees_each_round,
                    calls_afterwards: afterwards * 10,
                };
                let expected = verdicts(shape, ["a", "b", "c", "d"], [false; 4]);
                prop_assert_eq!(&verdicts(shape, names.try_into().unwrap(), moved), &expected);
                runs.set(runs.get() + 1);
                with_a_verdict.set(with_a_verdict.get() + usize::from(!expected.is_empty()));
                Ok(())
            };
        TestRunner::new(seeded(100)).run(&(shape, names, any::<[bool; 4]>()), property).unwrap();
        assert!((20..runs.get() - 20).contains(&with_a_verdict.get()), "{with_a_verdict:?}");
    });
}

#[test]
fn what_a_loop_keeps_before_other_work_is_kept_whatever_it_is_called() {
    isolated(|| {
        for name in ["load_batch", "step"] {
            let overview = overview_of(|| {
                (0..1000).for_each(|_| resource_scope!(name, { mem::forget(block(512 * KIB)) }));
                resource_scope!("evaluate", {});
            });
            assert_eq!((named(&overview.kept), overview.leaks.len()), (vec![(name, name)], 0));
            assert_eq!(overview.kept[0].bytes_per_call, 512 * KIB);
        }
    });
}

#[test]
fn what_the_scope_around_a_loop_gives_back_is_kept() {
    isolated(|| {
        for is_one_line in [false, true] {
            let overview = overview_of(|| {
                let _train = scope("train", false);
                let step = |_| (scope("step", !is_one_line), block(256 * KIB)).1;
                drop((0..1000).map(step).collect::<Vec<_>>());
            });
            assert_eq!(named(&overview.kept), [("train/step", "train/step")], "{overview}");
            assert!(overview.leaks.is_empty() && overview.kept[0].given_back);
        }
    });
}

#[test]
fn a_leak_that_is_freed_before_one_last_scope_is_still_told() {
    isolated(|| {
        let overview = overview_of(|| {
            drop((0..300).map(|_| resource_scope!("step", { block(MIB) })).collect::<Vec<_>>());
            resource_scope!("save", {});
        });
        assert_eq!(named(&overview.kept), [("step", "step")]);
    });
}

#[test]
fn a_scope_that_retains_gets_no_verdict_and_still_owns_its_bytes() {
    #[track_resources(retains)]
    fn remember() -> Vec<u8> {
        resource_scope!("inner", { block(MIB) })
    }
    let child = isolated(|| {
        let overview = overview_of(|| {
            (0..300).for_each(|_| resource_scope!("step", { mem::forget(remember()) }));
        });
        assert!(overview.leaks.is_empty() && overview.kept.is_empty(), "{overview}");
        let owner = &overview.peaks[0].owners[0];
        assert_eq!((&*owner.path, owner.bytes), ("step/remember/inner", 300 * MIB));
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_leak_after_many_names_is_found_and_those_share_a_row() {
    isolated(|| {
        let overview = overview_of(|| {
            (0..256).for_each(|item| resource_scope!(format!("request /item/{item}"), {}));
            (0..300).for_each(|_| resource_scope!("request /upload", { mem::forget(block(MIB)) }));
        });
        assert_eq!(named(&overview.leaks), [("request /upload", "request /upload")]);
        let rows: Vec<_> = overview.scopes.iter().map(|it| (&*it.path, it.calls)).collect();
        assert_eq!(rows, [("request /item/*", 256), ("request /upload", 300)]);
    });
}

#[test]
fn steps_that_each_have_a_name_of_their_own_leak_as_one() {
    isolated(|| {
        let overview = overview_of(|| {
            (0..500).for_each(|step| {
                resource_scope!(format!("step {step}"), { mem::forget(block(MIB)) })
            });
        });
        assert_eq!(named(&overview.leaks), [("step *", "step *")], "{overview}");
        assert_eq!((overview.scopes.len(), overview.leaks[0].bytes_per_call), (1, MIB));
    });
}

#[test]
fn a_small_leak_in_each_of_many_layers_is_one_verdict_with_their_whole_rate() {
    isolated(|| {
        let overview = overview_of(|| {
            for _ in 0..300 {
                let _step = resource_scope!("step", fast);
                for layer in 0..80 {
                    let _layer = resource_scope!(format!("layer {layer}"), fast);
                    resource_scope!("attn", fast, { drop(block(40 * KIB)) });
                    resource_scope!("mlp", fast, { mem::forget(block(2000)) });
                }
            }
        });
        assert_eq!(named(&overview.leaks), [("step", "step/layer */mlp")], "{overview}");
        assert!(overview.leaks[0].bytes_per_call.abs_diff(160_000) < 16_000, "{overview}");
    });
}

#[test]
fn a_program_with_no_scope_gets_a_warning_a_summary_and_a_verdict() {
    let child = isolated_with(&[("RUST_LOG", "warn")], || {
        let _memtrace = memtrace::init();
        for _ in 0..1000 {
            mem::forget(block(100 * KIB));
            thread::sleep(Duration::from_millis(2));
        }
    });
    for start in [
        "RISING (thread programs::a_pro): heap +",
        "PEAK heap: 9",
        "LEAK (thread programs::a_pro): heap +",
    ] {
        assert_eq!(child.lines_with(start).len(), 1, "{}", child.stderr);
    }
}

#[test]
fn a_slow_load_that_other_work_follows_gets_no_word() {
    let child = isolated_with(&[("RUST_LOG", "warn")], || {
        let _memtrace = memtrace::init();
        let layer = |_| (block(200 * KIB), thread::sleep(Duration::from_millis(5)));
        let _weights: Vec<_> = resource_scope!("load", { (0..400).map(layer).collect() });
        resource_scope!("predict", {});
    });
    let words = ["RISING", "LEAK", "KEPT"].map(|word| child.lines_with(word).len());
    assert_eq!(words, [0; 3], "{}", child.stderr);
}

#[test]
fn no_verdict_calls_a_heap_flat_that_has_risen() {
    isolated(|| {
        let overview = overview_of(|| {
            for step in 0..3000 {
                resource_scope!("step", {
                    mem::forget((step < 2700).then(|| black_box(vec![1_u8; 128 << 10])));
                });
            }
        });
        assert!(overview.leaks.is_empty() && !overview.to_string().contains("flat"), "{overview}");
    });
}

#[test]
fn a_stall_does_not_make_a_native_leak_of_the_heaps_padding() {
    isolated(|| {
        let overview = overview_of(|| {
            for step in 0..1500 {
                resource_scope!("step", { mem::forget(black_box(vec![1_u8; 128 << 10])) });
                if step == 1400 {
                    thread::sleep(Duration::from_secs(1));
                }
            }
        });
        let causes: Vec<_> = overview.leaks.iter().map(|leak| leak.cause).collect();
        assert_eq!(causes, [Cause::Scopes], "{overview}");
    });
}

#[test]
fn a_cache_that_fills_late_gets_no_verdict() {
    isolated(|| {
        for bytes in [64 * KIB, 8 * KIB] {
            let mut cache = VecDeque::new();
            let overview = overview_of(|| {
                for _ in 0..3000 {
                    let _request = resource_scope!("request");
                    cache.push_front(black_box(vec![1_u8; bytes as usize]));
                    cache.truncate(2500);
                }
            });
            assert!(overview.leaks.is_empty() && overview.kept.is_empty(), "{overview}");
        }
    });
}

#[test]
fn a_buffer_that_was_replaced_is_no_longer_held() {
    isolated(|| {
        let (mut buffer, mut kept) = (Vec::new(), Vec::with_capacity(64));
        let overview = overview_of(|| {
            for call in 1..=41 {
                let _step = resource_scope!("step");
                if call <= 40 {
                    kept.push(block(MIB));
                    // The old one is freed after the call's last allocation.
                    buffer = block(16 * MIB);
                }
            }
        });
        assert_eq!(overview.leaks[0].still_live[0].bytes, 40 * MIB + buffer.capacity() as u64);
    });
}

#[test]
fn a_queue_that_is_filled_faster_than_it_is_emptied_is_a_backlog() {
    isolated(|| {
        let mut queue = VecDeque::new();
        let overview = overview_of(|| {
            for _ in 0..600 {
                let _tick = resource_scope!("tick");
                resource_scope!("produce", { queue.extend([256 * KIB; 3].map(block)) });
                resource_scope!("consume", { drop(queue.drain(..2)) });
            }
        });
        assert_eq!(named(&overview.leaks), [("tick", "tick/produce")], "{overview}");
        let backlog = &overview.leaks[0];
        assert_eq!((backlog.cause, backlog.bytes_per_call), (Cause::Backlog, 256 * KIB));
        assert!(
            backlog
                .wait_ns
                .is_some_and(|wait| (backlog.lasted_ns / 6..backlog.lasted_ns / 2).contains(&wait)),
            "{backlog:?}"
        );
    });
}

#[test]
fn tasks_that_are_never_reaped_are_the_leak_of_the_loop_that_spawns_them() {
    isolated(|| {
        let summary = Summary::new();
        tracing_subscriber::registry().with(summary.clone()).init();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_time()
            .build()
            .unwrap();
        let mut tasks = tokio::task::JoinSet::new();
        runtime.block_on(resource_scope!("serve", async {
            for request in 0..10_000 {
                tasks.spawn(resource_scope!("handle", async move {
                    // A debug build of tokio boxes a larger future, and frees that when it is done.
                    let state = [1_u8; 1024];
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    black_box(&state);
                }));
                thread::sleep(Duration::from_micros(if request % 10 == 0 { 1500 } else { 0 }));
            }
        }));
        thread::sleep(Duration::from_millis(100));
        let overview = summary.overview();
        let owners: Vec<_> = overview
            .leaks
            .iter()
            .chain(&overview.kept)
            .flat_map(|it| &it.still_live)
            .map(|it| &it.path)
            .collect();
        assert_eq!(owners, ["serve"], "{overview}");
    });
}
