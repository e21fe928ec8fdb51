//! Who held the heap at the process's highest point. Each test has a process, and so a peak, of its own.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

use memtrace::layer::Summary;
use memtrace::summary::{Peak, Resource};
use memtrace::{ScopeHandle, resource_scope};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use runtime_tests::{MIB, block};
use test_support::isolated;
use tracing_subscriber::prelude::*;

fn summarise() -> Summary {
    let summary = Summary::new();
    tracing_subscriber::registry().with(summary.clone()).init();
    summary
}

/// The heap's peak, whose owners must add up to it, the largest first.
fn heap_peak(summary: &Summary) -> Peak {
    let peak = summary.overview().peak(Resource::Heap).unwrap().clone();
    assert_eq!(peak.owners.iter().map(|owner| owner.bytes).sum::<u64>(), peak.bytes);
    assert!(peak.owners.is_sorted_by(|earlier, later| earlier.bytes >= later.bytes), "{peak:#?}");
    peak
}

fn held_by(peak: &Peak, path: &str) -> i64 {
    peak.owners.iter().find(|owner| owner.path == path).map_or(0, |owner| owner.bytes as i64)
}

#[test]
fn the_owners_are_those_of_the_highest_moment_and_each_has_only_its_own() {
    isolated(|| {
        let summary = summarise();
        let weights = resource_scope!("load", { block(30 * MIB) });
        let line = line!() + 4;
        for (step, gradients) in [10, 50, 20].into_iter().enumerate() {
            let _step = resource_scope!("step", fields(step));
            let _batch = block(MIB);
            let _hidden = resource_scope!("forward", { block(8 * MIB) });
            resource_scope!("backward", fields(gradients), { drop(block(gradients * MIB)) });
        }
        drop(weights);
        let _later = resource_scope!("evaluate", { block(80 * MIB) });

        let peak = heap_peak(&summary);
        let owners = ["step/backward", "load", "step/forward", "step", "evaluate"];
        assert_eq!(owners.map(|path| held_by(&peak, path)), [50, 30, 8, 1, 0].map(|mib| mib * MIB));
        let forward = &peak.owners[2];
        assert_eq!((forward.file.as_deref(), forward.line), (Some(file!()), Some(line)));
        assert!(!forward.estimated);

        assert_eq!(peak.path.as_deref(), Some("step/backward"));
        let fields: Vec<_> = peak.fields.iter().map(|(name, it)| format!("{name}={it}")).collect();
        assert_eq!(fields, ["step=1", "gradients=50"]);
    });
}

#[test]
fn the_peak_is_that_of_a_plain_model_whichever_threads_allocate_and_free() {
    const SLOTS: usize = 12;
    isolated(|| {
        let summary = summarise();
        let step = (0..3_usize, 0..SLOTS, 0..12_usize, 1..40_i64);
        let mut runner = TestRunner::new(test_support::seeded(1));
        let steps = prop::collection::vec(step, 3000).new_tree(&mut runner).unwrap().current();

        let slots = std::sync::Mutex::new([const { Vec::<u8>::new() }; SLOTS]);
        let turn = std::sync::Barrier::new(3);
        thread::scope(|threads| {
            for me in 0..3 {
                let (steps, slots, turn) = (&steps, &slots, &turn);
                threads.spawn(move || {
                    for &(thread, slot, owner, mib) in steps {
                        if thread == me {
                            let slot = &mut slots.lock().unwrap()[slot];
                            *slot = Vec::new();
                            *slot = resource_scope!(owner.to_string(), fast, { block(mib * MIB) });
                        }
                        turn.wait();
                    }
                });
            }
        });

        let found = heap_peak(&summary);
        let found: [i64; 12] =
            std::array::from_fn(|owner| held_by(&found, &owner.to_string()) / MIB);
        // Among moments with equal sums, memtrace's own few bytes decide.
        let (mut held, mut highest) = ([(0, 0); SLOTS], Vec::<[i64; 12]>::new());
        for (_, slot, owner, mib) in steps {
            held[slot] = (owner, mib);
            let mut by_owner = [0; 12];
            for (owner, mib) in held {
                by_owner[owner] += mib;
            }
            highest.push(by_owner);
        }
        let most = highest.iter().map(|it| it.iter().sum::<i64>()).max().unwrap();
        assert!(found.iter().sum::<i64>() == most && highest.contains(&found), "{found:?}, {most}");
    });
}

/// Keeps `bytes` in 64-byte blocks, while other scopes churn through `churned_bytes` in blocks that
/// another thread frees. Gives what the keeping scope is credited with.
fn credited_for_small_blocks(bytes: i64, churned_bytes: i64) -> i64 {
    const ROUNDS: i64 = 256;
    const CHURN_BLOCK: i64 = 4000;
    let summary = summarise();
    let mut kept = Vec::with_capacity((bytes / 64) as usize);
    let (to_the_bin, bin) = mpsc::sync_channel::<Vec<Vec<u8>>>(0);
    let freer = thread::spawn(|| resource_scope!("bin", { bin.into_iter().for_each(drop) }));
    for _ in 0..ROUNDS {
        resource_scope!("keep", fast, {
            kept.extend((0..bytes / 64 / ROUNDS).map(|_| Box::new([0_u8; 64])));
        });
        resource_scope!("churn", fast, {
            let blocks = (0..churned_bytes / CHURN_BLOCK / ROUNDS).map(|_| block(CHURN_BLOCK));
            to_the_bin.send(blocks.collect()).unwrap();
            (0..1000).for_each(|_| drop(black_box(Box::new([0_u8; 64]))));
        });
    }
    drop(to_the_bin);
    freer.join().unwrap();
    resource_scope!("summit", { drop(block(64 * MIB)) });

    let peak = heap_peak(&summary);
    assert!(peak.owners.iter().any(|owner| owner.path == "keep" && owner.estimated), "{peak:#?}");
    assert_eq!((held_by(&peak, "churn"), held_by(&peak, "bin")), (0, 0));
    held_by(&peak, "keep")
}

#[test]
fn four_mib_of_small_blocks_among_gigabytes_are_credited_within_a_factor_of_two() {
    isolated(|| {
        let credited = credited_for_small_blocks(4 * MIB, 2048 * MIB);
        assert!((2 * MIB..=8 * MIB).contains(&credited), "{credited}");
    });
}

#[test]
fn a_hundred_mib_of_small_blocks_are_credited_within_a_tenth() {
    isolated(|| {
        let credited = credited_for_small_blocks(100 * MIB, 256 * MIB);
        assert!((90 * MIB..=110 * MIB).contains(&credited), "{credited}");
    });
}

#[test]
fn small_blocks_that_grow_or_come_from_a_worker_have_the_right_owner() {
    isolated(|| {
        let summary = summarise();
        let mut texts: Vec<_> =
            resource_scope!("made", { (0..4000).map(|_| block(1000)).collect() });
        resource_scope!("grown", {
            let handle = ScopeHandle::current();
            thread::scope(|threads| {
                threads.spawn(|| {
                    let _entered = handle.enter();
                    for text in &mut texts {
                        text.reserve_exact(10_000);
                    }
                });
            });
        });
        resource_scope!("summit", { drop(block(MIB)) });
        let peak = heap_peak(&summary);
        assert_eq!(held_by(&peak, "made"), (4000 * size_of::<Vec<u8>>()) as i64);
        assert!(held_by(&peak, "grown").abs_diff(40_000_000) < 4_000_000, "{peak:#?}");
    });
}

#[test]
fn a_hundred_thousand_paths_degrade_to_labelled_owners_in_bounded_memory() {
    isolated(|| {
        const PATHS: i64 = 100_000;
        const BLOCK: i64 = 32 << 10;
        let summary = summarise();
        let mut kept = Vec::with_capacity(PATHS as usize);
        let _serve = resource_scope!("serve");
        for request in 0..PATHS {
            kept.push(resource_scope!(format!("request {request}"), fast, { block(BLOCK) }));
        }
        let peak = heap_peak(&summary);
        assert_eq!(peak.owners[0].path, "serve/(other names)");
        assert_eq!(peak.owners[1].path, "(other owners)");
        assert!(peak.owners.len() <= 513);
        // What remains is the test's vector, and a record of its owner for each live block.
        let outside: i64 =
            peak.owners.iter().filter(|it| it.path.is_empty()).map(|it| it.bytes as i64).sum();
        // The sample may have picked the last name.
        let excess = peak.program_bytes() as i64 - outside - PATHS * BLOCK;
        assert!((0..=2 * BLOCK).contains(&excess), "{excess}");
        assert!(outside < PATHS * 256 + 8 * MIB, "{outside}");
    });
}
