//! Random allocations, reallocations, hand-offs and scopes on two threads, against a simple model.

use std::collections::BTreeSet;
use std::sync::{Barrier, Mutex};
use std::thread;

use memtrace::layer::Collector;
use memtrace::{HandleGuard, ScopeGuard, ScopeHandle, resource_scope};
use proptest::prelude::*;
use proptest::sample::Index;
use runtime_tests::block;
use tracing::Dispatch;
use tracing_subscriber::prelude::*;

const LARGE: i64 = 32 << 10;
const SLOTS: usize = 6;

#[derive(Clone, Debug)]
enum Step {
    /// Allocates into an empty slot, or reallocates what is there. A size of 0 frees it.
    Resize {
        slot: usize,
        bytes: i64,
    },
    Open,
    Close(Index),
    /// Keeps a handle to the current scope, for either thread to enter.
    Share,
    Enter,
    Leave(Index),
}

fn steps(sizes: impl Strategy<Value = i64> + 'static) -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![
        6 => (0..SLOTS, prop_oneof![1 => Just(0), 2 => sizes]).prop_map(|(slot, bytes)| Step::Resize { slot, bytes }),
        3 => Just(Step::Open),
        2 => any::<Index>().prop_map(Step::Close),
        1 => Just(Step::Share),
        1 => Just(Step::Enter),
        1 => any::<Index>().prop_map(Step::Leave),
    ];
    prop::collection::vec((0..2_usize, step), 0..80)
}

/// What the two threads share. The test's own bookkeeping must not allocate inside a scope.
#[derive(Default)]
struct World {
    slots: [Vec<u8>; SLOTS],
    handle: Option<ScopeHandle>,
    opened: usize,
}

struct Actor {
    scopes: Vec<ScopeGuard>,
    entered: Vec<HandleGuard>,
}

impl Actor {
    fn take(&mut self, step: &Step, world: &mut World) {
        match *step {
            Step::Resize { slot, bytes } => match &mut world.slots[slot] {
                buffer if bytes == 0 || buffer.capacity() == 0 => *buffer = block(bytes),
                buffer if bytes as usize > buffer.capacity() => {
                    buffer.reserve_exact(bytes as usize);
                }
                buffer => buffer.shrink_to(bytes as usize),
            },
            Step::Open => {
                self.scopes.push(resource_scope!("scope", fast, fields(number = world.opened)));
                world.opened += 1;
            }
            Step::Close(which) if !self.scopes.is_empty() => {
                drop(self.scopes.remove(which.index(self.scopes.len())));
            }
            // Inside a scope of its own, since a scope whose parent has closed is not current.
            Step::Share => {
                world.handle = Some(resource_scope!("share", { ScopeHandle::current() }));
            }
            Step::Enter => self.entered.extend(world.handle.as_ref().map(ScopeHandle::enter)),
            Step::Leave(which) if !self.entered.is_empty() => {
                drop(self.entered.remove(which.index(self.entered.len())));
            }
            Step::Close(_) | Step::Leave(_) => {}
        }
    }
}

/// Each scope's net, peak and count, in the order that they opened.
fn run(steps: &[(usize, Step)]) -> Vec<(i64, i64, u64)> {
    let collector = Collector::new();
    let subscriber = Dispatch::new(tracing_subscriber::registry().with(collector.clone()));
    let world = Mutex::new(World::default());
    // Barriers, because a channel allocates.
    let turn = Barrier::new(2);
    thread::scope(|threads| {
        for me in 0..2 {
            let (subscriber, world, turn) = (&subscriber, &world, &turn);
            threads.spawn(move || {
                let _default = tracing::dispatcher::set_default(subscriber);
                let mut actor =
                    Actor { scopes: Vec::with_capacity(80), entered: Vec::with_capacity(80) };
                for (thread, step) in steps {
                    if *thread == me {
                        actor.take(step, &mut world.lock().unwrap());
                    }
                    turn.wait();
                }
                actor.entered.clear();
                turn.wait();
                actor.scopes.clear();
            });
        }
    });

    let mut reports = collector.reports();
    reports.retain(|report| report.scope == "scope");
    reports.sort_by_key(|report| {
        report.fields.get("number").unwrap().to_string().parse::<u32>().unwrap()
    });
    (reports.iter())
        .map(|report| {
            let peak = report.heap_peak_delta_bytes.unwrap() as i64;
            (report.heap_delta_bytes.unwrap(), peak, report.heap_allocs.unwrap())
        })
        .collect()
}

/// The rule, as the docs state it, with no batching and no cleverness.
fn model(steps: &[(usize, Step)]) -> Vec<(i64, i64, u64)> {
    type Scopes = BTreeSet<usize>;
    let mut figures: Vec<(i64, i64, u64)> = Vec::new();
    let mut own: [Vec<usize>; 2] = Default::default();
    let mut entered: [Vec<Scopes>; 2] = Default::default();
    let mut slots: [(i64, Scopes); SLOTS] = Default::default();
    let mut handle: Option<Scopes> = None;

    for &(thread, ref step) in steps {
        let open: Scopes = own.iter().flatten().copied().collect();
        let around: Scopes =
            own[thread].iter().chain(entered[thread].iter().flatten()).copied().collect();
        match *step {
            Step::Resize { slot, bytes } if bytes != slots[slot].0 => {
                let (old, owners) = std::mem::replace(&mut slots[slot], (bytes, around.clone()));
                let lowered = if old >= LARGE { &around | &owners } else { around.clone() };
                for scope in &lowered & &open {
                    figures[scope].0 -= old;
                }
                for scope in &around & &open {
                    let (net, peak, allocs) = figures[scope];
                    figures[scope] =
                        (net + bytes, peak.max(net + bytes), allocs + u64::from(bytes > 0));
                }
            }
            Step::Open => {
                own[thread].push(figures.len());
                figures.push((0, 0, 0));
            }
            Step::Close(which) if !own[thread].is_empty() => {
                own[thread].remove(which.index(own[thread].len()));
            }
            Step::Share => handle = Some(around),
            Step::Enter => entered[thread].extend(handle.clone()),
            Step::Leave(which) if !entered[thread].is_empty() => {
                entered[thread].remove(which.index(entered[thread].len()));
            }
            _ => {}
        }
    }
    figures
}

fn any_size() -> impl Strategy<Value = i64> {
    prop_oneof![1..200_i64, LARGE - 2..LARGE + 2, LARGE..1 << 20]
}

proptest! {
    #![proptest_config(test_support::seeded(150))]

    #[test]
    fn large_blocks_are_exact_across_threads(steps in steps(LARGE..1 << 20)) {
        prop_assert_eq!(run(&steps), model(&steps));
    }

    #[test]
    fn all_blocks_are_exact_on_one_thread(mut steps in steps(any_size())) {
        for (thread, _) in &mut steps {
            *thread = 0;
        }
        prop_assert_eq!(run(&steps), model(&steps));
    }

    #[test]
    fn small_blocks_are_within_a_batch_a_thread_across_threads(steps in steps(any_size())) {
        let (found, expected) = (run(&steps), model(&steps));
        prop_assert_eq!(found.len(), expected.len());
        for (found, expected) in found.into_iter().zip(expected) {
            let off = found.0.abs_diff(expected.0).max(found.1.abs_diff(expected.1));
            prop_assert!(off <= 2 * (64 << 10), "{found:?} for {expected:?}");
        }
    }
}
