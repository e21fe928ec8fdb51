//! Threads race to allocate, free, fail and end their contexts, and a plain model keeps the score.
//!
//! The simulated driver gives a freed address, handle or context to the next thread that asks. The
//! model's sums do not depend on the order of events, so they are compared between rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Barrier, Mutex};
use std::thread;

use cuda_tests::client::context::{self, Context};
use cuda_tests::client::memory;
use cuda_tests::client::stream::Stream;
use cuda_tests::client::virtual_memory::{self, Location, Physical};
use memtrace::{Budget, Report, measure};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use test_support::{GIB, MIB, seeded};

use crate::support::{OUT_OF_MEMORY, by_path, level, observed};

const WORKERS: usize = 4;
/// Workers from this one up pass blocks to one another, so their own peaks depend on the race.
const FIRST_SHARER: usize = 2;
const ROUNDS: usize = 12;
const STEPS: usize = 400;
const TOO_MUCH: u64 = 100 * GIB;

#[derive(Clone, Copy, Debug)]
enum Step {
    AllocatePlain(u64),
    AllocatePooled(u64),
    Create(u64),
    Free(Index),
    /// By `cuMemFree`, which the driver has been set to refuse. The block stays.
    FailToFree(Index),
    FailToAllocate,
    GiveAway(Index),
    FreeAGift,
    EndContext,
    /// A scope waits for the context and reads the device.
    Look,
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (1..4096_u64).prop_map(Step::AllocatePlain),
        6 => (1..4096_u64).prop_map(Step::AllocatePooled),
        2 => (1..3_u64).prop_map(|granules| Step::Create(granules * 2 * MIB)),
        10 => any::<Index>().prop_map(Step::Free),
        2 => any::<Index>().prop_map(Step::FailToFree),
        1 => Just(Step::FailToAllocate),
        3 => any::<Index>().prop_map(Step::GiveAway),
        3 => Just(Step::FreeAGift),
        1 => Just(Step::EndContext),
        1 => Just(Step::Look),
    ]
}

#[derive(Clone, Copy)]
enum Memory {
    Plain(u64),
    Pooled(u64),
    Virtual(Physical),
}

#[derive(Clone, Copy)]
struct Block {
    memory: Memory,
    bytes: u64,
    owner: usize,
    round: usize,
}

/// What one worker's scope should report of one round.
#[derive(Clone, Copy, Debug, Default)]
struct Own {
    delta_bytes: i64,
    peak_bytes: i64,
    allocations: u64,
}

#[derive(Default)]
struct Model {
    round: usize,
    held_bytes: [u64; WORKERS],
    own: [Own; WORKERS],
    gifts: Vec<Block>,
    /// The workers that have been given each address.
    tenants: BTreeMap<u64, BTreeSet<usize>>,
}

impl Model {
    fn allocated(&mut self, memory: Memory, bytes: u64, owner: usize) -> Block {
        let own = &mut self.own[owner];
        own.delta_bytes += bytes as i64;
        own.peak_bytes = own.peak_bytes.max(own.delta_bytes);
        own.allocations += 1;
        self.held_bytes[owner] += bytes;
        if let Memory::Plain(address) | Memory::Pooled(address) = memory {
            self.tenants.entry(address).or_default().insert(owner);
        }
        Block { memory, bytes, owner, round: self.round }
    }

    /// A free counts for the scope that makes it, and for the one that allocated if that is open.
    fn freed(&mut self, block: Block, by: usize) {
        self.held_bytes[block.owner] -= block.bytes;
        self.own[by].delta_bytes -= block.bytes as i64;
        if block.owner != by && block.round == self.round {
            self.own[block.owner].delta_bytes -= block.bytes as i64;
        }
    }
}

struct Worker<'a> {
    index: usize,
    context: Context,
    blocks: Vec<Block>,
    model: &'a Mutex<Model>,
}

impl Worker<'_> {
    /// The model is never locked during a driver call, or there would be no race.
    fn take(&mut self, step: Step) {
        let (shares, count) = (self.index >= FIRST_SHARER, self.blocks.len());
        match step {
            Step::AllocatePlain(bytes) => {
                self.keep(Memory::Plain(memory::alloc(bytes).unwrap()), bytes);
            }
            Step::AllocatePooled(bytes) => {
                self.keep(
                    Memory::Pooled(memory::alloc_async(bytes, Stream::LEGACY).unwrap()),
                    bytes,
                );
            }
            Step::Create(bytes) => {
                let handle = virtual_memory::create(bytes, Location::Device(0)).unwrap();
                self.keep(Memory::Virtual(handle), bytes);
            }
            Step::Free(which) if count > 0 => {
                let block = self.blocks.swap_remove(which.index(count));
                self.free(block);
            }
            Step::FailToFree(which) if count > 0 => {
                if let Memory::Plain(address) | Memory::Pooled(address) =
                    self.blocks[which.index(count)].memory
                {
                    memory::free(address).unwrap_err();
                }
            }
            Step::FailToAllocate => assert_eq!(memory::alloc(TOO_MUCH), Err(OUT_OF_MEMORY)),
            Step::GiveAway(which) if shares && count > 0 => {
                // A plain block would go with this worker's context.
                if !matches!(self.blocks[which.index(count)].memory, Memory::Plain(_)) {
                    self.model
                        .lock()
                        .unwrap()
                        .gifts
                        .push(self.blocks.swap_remove(which.index(count)));
                }
            }
            Step::FreeAGift if shares => {
                let gift = self.model.lock().unwrap().gifts.pop();
                gift.inspect(|&gift| self.free(gift));
            }
            Step::EndContext => {
                context::destroy(self.context).unwrap();
                self.context = context::create(0).unwrap();
                for block in self.blocks.extract_if(.., |it| matches!(it.memory, Memory::Plain(_)))
                {
                    self.model.lock().unwrap().freed(block, self.index);
                }
            }
            Step::Look => _ = level(),
            Step::Free(_) | Step::FailToFree(_) | Step::GiveAway(_) | Step::FreeAGift => {}
        }
    }

    fn keep(&mut self, memory: Memory, bytes: u64) {
        self.blocks.push(self.model.lock().unwrap().allocated(memory, bytes, self.index));
    }

    fn free(&self, block: Block) {
        match block.memory {
            Memory::Plain(address) | Memory::Pooled(address) => {
                memory::free_async(address, Stream::LEGACY)
            }
            Memory::Virtual(handle) => virtual_memory::release(handle),
        }
        .unwrap();
        self.model.lock().unwrap().freed(block, self.index);
    }

    /// Every worker's scope is open for all of every worker's steps.
    fn run(&mut self, steps: &[Step], all_here: &Barrier) -> Report {
        context::set_current(self.context).unwrap();
        let work = measure(name_of(self.index), || {
            all_here.wait();
            for &step in steps {
                self.take(step);
            }
            all_here.wait();
        });
        work.1
    }
}

fn name_of(worker: usize) -> String {
    format!("worker {worker}")
}

#[test]
fn the_level_the_owners_and_own_figures_equal_a_plain_models() {
    observed("context=1MiB,fail.cuMemFree_v2=1", |summary, _| {
        let model = Mutex::new(Model::default());
        let new_worker = |index| Worker {
            index,
            context: context::create(0).unwrap(),
            blocks: Vec::new(),
            model: &model,
        };
        context::init().unwrap();
        let mut workers: Vec<_> = (0..WORKERS).map(new_worker).collect();
        context::open_primary(0).unwrap();
        let mut random = TestRunner::new(seeded(1));

        for round in 0..ROUNDS {
            let scripts = prop::collection::vec(prop::collection::vec(steps(), STEPS), WORKERS);
            let scripts = scripts.new_tree(&mut random).unwrap().current();
            let all_here = &Barrier::new(WORKERS);
            let reports: Vec<_> = thread::scope(|threads| {
                let start = workers.iter_mut().zip(&scripts);
                let running =
                    start.map(|(worker, steps)| threads.spawn(|| worker.run(steps, all_here)));
                running.collect::<Vec<_>>().into_iter().map(|it| it.join().unwrap()).collect()
            });

            let mut model = model.lock().unwrap();
            assert_eq!(level(), model.held_bytes.iter().sum::<u64>(), "round {round}");
            for (worker, (report, own)) in reports.iter().zip(model.own).enumerate() {
                let place = format!("round {round}, worker {worker}");
                assert_eq!(report.vram_own_delta_bytes, Some(own.delta_bytes), "{place}");
                assert_eq!(report.vram_allocs, Some(own.allocations), "{place}");
                if worker < FIRST_SHARER {
                    let peak = own.peak_bytes as u64;
                    let fits = |bytes| report.check(&Budget::new().vram_own(bytes)).is_ok();
                    assert_eq!(report.vram_own_peak_bytes, Some(peak), "{place}");
                    assert!(fits(peak) && (peak == 0 || !fits(peak - 1)), "{place}");
                }
            }

            // A refusal lists the owners of its moment.
            assert_eq!(memory::alloc(TOO_MUCH), Err(OUT_OF_MEMORY));
            let holders = model.held_bytes.into_iter().enumerate().filter(|&(_, bytes)| bytes > 0);
            let expected = holders.map(|(worker, bytes)| (name_of(worker), bytes)).collect();
            assert_eq!(
                by_path(&summary.overview().out_of_memory[0].owners),
                expected,
                "round {round}"
            );
            (model.round, model.own) = (round + 1, Default::default());
        }

        let tenants = &model.lock().unwrap().tenants;
        assert!(tenants.values().any(|workers| workers.len() > 1), "no address changed hands");
    });
}
