//! The verdict on real runs. Floors are the whole process's, so each has one to itself.

use std::thread;

use memtrace::layer::Summary;
use memtrace::summary::{Leak, Resource};
use memtrace::{ScopeHandle, resource_scope, track_resources};
use runtime_tests::{MIB, block};
use test_support::{isolated, isolated_until, isolated_with};
use tracing_subscriber::prelude::*;

fn leaks_after(steps: usize, step: impl FnMut(usize)) -> Vec<Leak> {
    let summary = Summary::new();
    tracing_subscriber::registry().with(summary.clone()).init();
    (0..steps).for_each(step);
    summary.overview().leaks
}

fn owners(leaks: &[Leak]) -> Vec<(&str, Vec<&str>)> {
    leaks
        .iter()
        .map(|leak| (&*leak.path, leak.still_live.iter().map(|owner| &*owner.path).collect()))
        .collect()
}

const FORWARD_LINE: u32 = line!() + 4;

#[track_resources]
fn train_step() -> [Vec<u8>; 2] {
    let graph = resource_scope!("forward", {
        [
            resource_scope!("block1", { block(14 * MIB) }),
            resource_scope!("block2", { block(13 * MIB) }),
        ]
    });
    resource_scope!("backward", { drop(block(11 * MIB)) });
    graph
}

#[test]
fn returning_activations_and_keeping_a_detached_loss_are_healthy() {
    let child = isolated(|| {
        let mut losses = Vec::new();
        assert_eq!(leaks_after(100, |_| losses.push((train_step().len(), block(230)))), []);
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_kept_graph_gets_one_verdict_that_names_the_forward_pass() {
    let child = isolated_until(|wait_for| {
        let mut kept = Vec::new();
        let leaks = leaks_after(100, |_| kept.push(train_step()));
        wait_for("RISING");
        assert_eq!(owners(&leaks), [("train_step", vec!["train_step/forward"])]);
        assert_eq!(leaks[0].bytes_per_call >> 20, 27);
        let owner = &leaks[0].still_live[0];
        assert_eq!((owner.bytes, &*owner.file, owner.line), (2700 << 20, file!(), FORWARD_LINE));
    });
    assert_eq!(child.lines_with("RISING train_step").len(), 1, "it warns once: {}", child.stderr);
}

#[test]
fn of_two_siblings_with_equal_deltas_the_kept_one_is_named() {
    isolated(|| {
        let mut kept = Vec::new();
        let leaks = leaks_after(20, |_| {
            let _step = resource_scope!("step");
            let _dropped = resource_scope!("first", { block(4 * MIB) });
            kept.push(resource_scope!("second", { block(4 * MIB) }));
        });
        assert_eq!(owners(&leaks), [("step", vec!["step/second"])]);
    });
    isolated(|| {
        let mut kept = Vec::new();
        let leaks = leaks_after(20, |_| {
            let _dropped = resource_scope!("first", { block(4 * MIB) });
            kept.push(resource_scope!("second", { block(4 * MIB) }));
        });
        assert_eq!(owners(&leaks), [("second", vec!["second"])]);
    });
}

#[test]
fn results_made_on_a_pool_and_freed_by_the_caller_are_healthy() {
    isolated(|| {
        let leaks = leaks_after(50, |step| {
            let _step = resource_scope!("step");
            let handle = ScopeHandle::current();
            let forward = move || {
                let _entered = (step % 2 == 0).then(|| handle.enter());
                resource_scope!("forward", { (block(27 * MIB), vec![vec![0_u8; 1000]; 1000]) })
            };
            drop(thread::spawn(forward).join().unwrap());
        });
        assert_eq!(leaks, []);
    });
}

#[test]
fn a_filling_cache_and_a_sawtooth_get_neither_verdict_nor_warning() {
    let children = [usize::MAX, 25].map(|epoch| {
        isolated(|| {
            let mut cache = Vec::new();
            let leaks = leaks_after(120, |step| {
                if step % epoch == 0 {
                    cache.clear();
                }
                if cache.len() < 20 || epoch == 25 {
                    cache.push(resource_scope!("fill", { block(5 * MIB) }));
                }
                resource_scope!("step", {});
            });
            assert_eq!(leaks, []);
        })
    });
    assert_eq!(children.map(|child| child.stderr), ["", ""]);
}

#[test]
fn a_cache_whose_misses_take_most_of_the_time_is_no_leak() {
    isolated(|| {
        let mut cache = Vec::new();
        let leaks = leaks_after(120, |_| {
            if cache.len() < 20 {
                thread::sleep(std::time::Duration::from_millis(20));
                cache.push(resource_scope!("fill", { block(5 * MIB) }));
            }
            resource_scope!("step", {});
        });
        assert_eq!(leaks, []);
    });
}

#[test]
fn a_leak_that_many_calls_of_another_scope_follow_each_time_is_one() {
    isolated(|| {
        let mut kept = Vec::new();
        let leaks = leaks_after(60, |_| {
            kept.push(resource_scope!("prefill", { block(MIB) }));
            (0..100).for_each(|_| resource_scope!("decode", {}));
            thread::sleep(std::time::Duration::from_millis(20));
        });
        assert_eq!(owners(&leaks), [("prefill", vec!["prefill"])]);
    });
}

#[test]
fn a_buffer_that_each_call_replaces_is_live_once() {
    isolated(|| {
        let (mut kept, mut buffer) = (Vec::with_capacity(30), Vec::new());
        let leaks = leaks_after(30, |_| {
            resource_scope!("step", {
                kept.push(block(MIB));
                buffer = block(8 * MIB);
            });
        });
        assert_eq!(leaks[0].still_live[0].bytes, 38 * MIB as u64);
    });
}

#[test]
fn a_leak_that_begins_in_the_last_epoch_beside_activations_is_one() {
    isolated(|| {
        let mut kept = Vec::with_capacity(200);
        let leaks = leaks_after(3, |epoch| {
            let _epoch = resource_scope!("epoch");
            for step in 0..100 {
                let _step = resource_scope!("step");
                let _activations = [(); 2].map(|()| {
                    let _layer = resource_scope!("layer");
                    kept.extend((epoch == 2 && step > 10).then(|| block(MIB)));
                    block(40 * MIB)
                });
            }
        });
        assert_eq!(owners(&leaks), [("epoch/step", vec!["epoch/step/layer"])]);
    });
}

/// Three epochs, each with results that it frees, and from the middle of the run on a leak of `bytes`.
fn verdicts_of_epochs(steps: usize, name: fn(usize) -> String, bytes: i64) -> Vec<Leak> {
    let summary = Summary::new();
    tracing_subscriber::registry().with(summary.clone()).init();
    let mut kept = Vec::with_capacity(3 * steps);
    for epoch in 0..3 {
        let (_epoch, mut results) = (resource_scope!(name(epoch)), Vec::with_capacity(steps));
        for step in 0..steps {
            let _step = resource_scope!("step");
            (0..4).for_each(|_| resource_scope!("layer", {}));
            results.push(block(MIB / 4));
            kept.extend((epoch * steps + step > steps * 3 / 2).then(|| block(bytes)));
        }
    }
    let overview = summary.overview();
    [overview.leaks, overview.kept].concat()
}

#[test]
fn epochs_are_judged_alike_with_one_name_and_with_many() {
    let names: [fn(usize) -> String; 2] = [|_| "epoch".into(), |number| format!("epoch {number}")];
    for (steps, name) in [14, 405].into_iter().flat_map(|steps| names.map(|name| (steps, name))) {
        isolated(|| assert_eq!(verdicts_of_epochs(steps, name, 0), []));
        isolated(|| {
            let verdicts = verdicts_of_epochs(steps, name, 4 * MIB);
            let [leak] = &verdicts[..] else { panic!("{steps} in {}: {verdicts:?}", name(0)) };
            assert!(leak.calls > steps as u64, "it lasted longer than an epoch: {leak}");
        });
    }
}

#[test]
fn a_named_epochs_last_activations_are_not_taken_for_its_leak() {
    isolated(|| {
        let mut kept = Vec::with_capacity(7 * 16 * 4);
        let leaks = leaks_after(7, |epoch| {
            let _epoch = resource_scope!(format!("epoch {epoch}"));
            for step in 0..16 {
                let _step = resource_scope!("step");
                let _activations = [0, 1, 2, 3].map(|layer| {
                    let _layer = resource_scope!("layer");
                    kept.push(block(MIB / 4));
                    block((40 + (step * 7 + layer * 3 + epoch as i64 * 5) % 23) * MIB)
                });
            }
        });
        let [leak] = &leaks[..] else { panic!("{leaks:?}") };
        assert!(leak.calls > 16 && leak.bytes_per_call.abs_diff(MIB as u64) < 100 << 10, "{leak}");
    });
}

#[test]
fn a_deep_models_layers_get_no_warning_in_the_first_pass() {
    let child = isolated(|| {
        let layer = |_| resource_scope!("layer", { block(MIB) });
        let leaks = leaks_after(5, |_| {
            let _activations =
                resource_scope!("forward", { (0..96).map(layer).collect::<Vec<_>>() });
            // Long enough for memtrace's thread to look.
            thread::sleep(std::time::Duration::from_millis(40));
        });
        assert_eq!(leaks, []);
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_server_taking_on_its_first_requests_gets_no_warning() {
    let child = isolated(|| {
        let mut in_flight = std::collections::VecDeque::new();
        let leaks = leaks_after(300, |_| {
            in_flight.push_front(resource_scope!("accept", fast, { block(64 << 10) }));
            in_flight.truncate(50);
        });
        assert_eq!(leaks, []);
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_cache_that_each_request_frees_is_no_leak_however_long_the_last() {
    isolated(|| {
        let token = |_| resource_scope!("token", { block(MIB) });
        let generate = |request: usize| {
            let _generate = resource_scope!("generate");
            let _cache: Vec<_> = (0..[20, 20, 20, 90][request]).map(token).collect();
        };
        assert_eq!(leaks_after(4, generate), []);
    });
}

#[test]
fn a_warning_while_a_model_loads_does_not_silence_a_later_leak() {
    let child = isolated_until(|wait_for| {
        let mut kept = Vec::new();
        leaks_after(40, |_| kept.push(resource_scope!("load_layer", { block(2 * MIB) })));
        wait_for("RISING load_layer");
        (0..300).for_each(|_| kept.push(resource_scope!("step", { block(2 * MIB) })));
        wait_for("RISING step");
    });
    assert_eq!(child.lines_with("RISING").len(), 2, "{}", child.stderr);
}

#[test]
fn scopes_inside_made_up_names_leave_room_for_a_later_leak() {
    isolated(|| {
        let mut kept = Vec::new();
        let leaks = leaks_after(9020, |call| {
            if call >= 9000 {
                return kept.push(resource_scope!("late", { block(8 * MIB) }));
            }
            let _step = resource_scope!(format!("step{call}"), fast);
            resource_scope!("forward", fast, {});
            resource_scope!("backward", fast, {});
            resource_scope!("optimizer", fast, {});
        });
        assert_eq!(owners(&leaks), [("late", vec!["late"])]);
    });
}

#[test]
fn memory_that_the_heap_never_sees_leaks_as_rss() {
    isolated(|| {
        let leaks = leaks_after(24, |_| {
            let _step = resource_scope!("step");
            #[allow(unsafe_code)]
            // SAFETY: the write stays within the new block, which is never freed.
            unsafe {
                std::ptr::NonNull::new(libc::malloc(4 << 20))
                    .unwrap()
                    .cast::<u8>()
                    .write_bytes(1, 4 << 20);
            }
        });
        assert_eq!(leaks.iter().map(|leak| leak.resource).collect::<Vec<_>>(), [Resource::Rss]);
    });
}

#[test]
fn with_every_the_rate_is_still_for_one_call() {
    isolated(|| {
        let mut kept = Vec::with_capacity(200);
        let leaks = leaks_after(200, |_| {
            kept.push(resource_scope!("step", every = 10, {
                resource_scope!("forward", { block(MIB) })
            }));
        });
        assert_eq!(
            (owners(&leaks), leaks[0].bytes_per_call >> 16),
            (vec![("step", vec!["step/forward"])], 16)
        );
        assert!(leaks[0].to_string().contains("199 of 199 calls"), "{}", leaks[0]);
        assert_eq!(
            leaks[0].still_live[0].bytes,
            200 << 20,
            "calls that are passed over own their blocks"
        );
    });
}

#[test]
fn a_rank_that_does_not_print_still_prints_its_leak() {
    let child = isolated_with(&[("RANK", "2")], || {
        let _memtrace = memtrace::init();
        let _kept: Vec<_> = (0..12).map(|_| train_step()).collect();
    });
    assert!(
        child.stderr.starts_with("[rank 2] LEAK train_step: heap +27.0 MiB"),
        "{}",
        child.stderr
    );
    assert!(!child.stderr.contains("median"));
}
