//! Carries a plan out.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::task::{Context, Poll, Waker};

use memtrace::resource_scope;

use super::memory::{Blocks, leak_natively};
use super::plan::{Afterwards, Batches, MIB, Plan, Policy, Rhythm, Site};
use crate::random::Random;

/// Touching more would take most of the time of all runs.
const MAX_NATIVE_BYTES: u64 = 128 * MIB;

struct Program {
    plan: Plan,
    random: Random,
    /// What lives until the program ends, the leak included.
    kept: Vec<Blocks>,
    cache: VecDeque<Blocks>,
    queue: VecDeque<Blocks>,
    fetched: u64,
    results: Vec<Blocks>,
}

pub fn run(plan: Plan, random: Random) {
    plan.memory.set_up();
    let main = plan.has_main.then(|| resource_scope!("main"));
    let (kept, cache, queue, results) = Default::default();
    let program = RefCell::new(Program { plan, random, kept, cache, queue, fetched: 0, results });
    program.borrow_mut().load();
    match plan.epochs {
        None => repeat(&program, 0..plan.calls),
        Some(epochs) => {
            for number in 0..epochs.count {
                let name =
                    if epochs.has_run_time_names { &format!("epoch {number}") } else { "epoch" };
                let _epoch = resource_scope!(name);
                let start = |number| plan.calls * number / epochs.count;
                repeat(&program, start(number)..start(number + 1));
                program.borrow_mut().results.clear();
            }
        }
    }
    program.borrow_mut().go_on();
    drop((program, main));
}

/// Each call is a future that waits once, so that several can be in flight.
fn repeat(program: &RefCell<Program>, calls: Range<u64>) {
    let (mut in_flight, context) = (Vec::new(), &mut Context::from_waker(Waker::noop()));
    let clients = program.borrow().plan.clients;
    for call in calls.clone() {
        program.borrow_mut().leak(Site::Loop, call, 1);
        let batch = program.borrow_mut().next_batch(call);
        let mut step = Box::pin(resource_scope!("step", async move {
            let (_activations, mut waits) = (program.borrow_mut().forward(call), clients > 1);
            std::future::poll_fn(|_| {
                if std::mem::take(&mut waits) { Poll::Pending } else { Poll::Ready(()) }
            })
            .await;
            program.borrow_mut().finish(call);
        }));
        in_flight.extend(step.as_mut().poll(context).is_pending().then_some((step, batch)));
        let wanted = if call + 1 == calls.end {
            0
        } else {
            program.borrow_mut().random.within(clients / 2..=clients - 1)
        };
        while in_flight.len() as u64 > wanted {
            let next = program.borrow_mut().random.within(0..=in_flight.len() as u64 - 1);
            assert!(in_flight.swap_remove(next as usize).0.as_mut().poll(context).is_ready());
        }
    }
}

impl Program {
    fn load(&mut self) {
        for _ in 0..self.plan.layers_to_load {
            let (_scope, bytes) = (resource_scope!("weights"), self.random.scale(MIB..=16 * MIB));
            let _file = self.plan.memory.allocate(bytes);
            self.kept.push(self.plan.memory.allocate(bytes));
        }
    }

    fn batch(&mut self, call: u64) -> Blocks {
        let most = self.plan.batch_bytes;
        self.plan.memory.allocate(match self.plan.batches {
            Batches::Even => most,
            Batches::Uneven => self.random.within(most / 4..=most),
            Batches::Growing => most / 4 + most * call / self.plan.calls,
        })
    }

    fn next_batch(&mut self, call: u64) -> Blocks {
        if self.plan.prefetch == 0 {
            return self.batch(call);
        }
        // The loader keeps about the pace of the loop, so the queue's length wanders.
        let wanted = (self.queue.len() as u64 + self.random.within(0..=2)).max(1);
        while (self.queue.len() as u64) < wanted.min(self.plan.prefetch + 1) {
            let (_fetch, batch) = (resource_scope!("fetch"), self.batch(call));
            self.queue.push_back(batch);
            self.leak(Site::Fetch, self.fetched, 1);
            self.fetched += 1;
        }
        self.queue.pop_front().unwrap()
    }

    fn forward(&mut self, call: u64) -> Vec<Blocks> {
        let (plan, _forward) = (self.plan, resource_scope!("forward"));
        let layer = |_| {
            let _layer = resource_scope!("layer");
            let bytes = self.random.within(plan.activation_bytes / 2..=plan.activation_bytes);
            let activation = plan.memory.allocate(bytes);
            self.kept.extend((call < plan.warm_up_calls).then(|| plan.memory.allocate(2 * bytes)));
            self.leak(Site::Layer, call, plan.layers);
            activation
        };
        (0..plan.layers).map(layer).collect()
    }

    fn finish(&mut self, call: u64) {
        self.use_the_cache();
        resource_scope!("metrics", {
            self.leak(Site::Metrics, call, 1);
            self.leak(Site::Native, call, 1);
        });
        self.leak(Site::Step, call, 1);
        self.results
            .extend(self.plan.epochs.map(|epochs| self.plan.memory.allocate(epochs.result_bytes)));
    }

    fn use_the_cache(&mut self) {
        let Some(cache) = self.plan.cache else { return };
        let missing = cache.items - self.cache.len() as u64;
        if cache.policy == Policy::FillAndStop && missing == 0 {
            return;
        }
        let _scope = resource_scope!("cache");
        let items = match cache.policy {
            Policy::Ring => 1,
            Policy::FillOnce | Policy::FillAndStop => missing.min(1),
            Policy::Misses => (0..4).fold(0, |added, _| {
                added + u64::from(self.random.within(1..=cache.items) <= missing - added)
            }),
        };
        for _ in 0..items {
            let bytes = self.random.within(1..=2 * cache.item_bytes);
            self.cache.push_back(self.plan.memory.allocate_in(bytes, cache.block_bytes));
        }
        if self.cache.len() as u64 > cache.items {
            self.cache.pop_front();
        }
    }

    /// Leaks one of `parts` of this call's bytes, if the plan has its leak here.
    fn leak(&mut self, site: Site, call: u64, parts: u64) {
        let Some(leak) = self.plan.leak.filter(|it| it.site == site && call >= it.first_call)
        else {
            return;
        };
        let most = if site == Site::Native {
            MAX_NATIVE_BYTES / (self.plan.calls - leak.first_call)
        } else {
            u64::MAX
        };
        let usual = leak.bytes_a_call.min(most).div_ceil(parts);
        let bytes = match leak.rhythm {
            Rhythm::Steady => usual,
            Rhythm::Uneven => self.random.within(usual / 4..=2 * usual),
            Rhythm::Bursts(every) if (call - leak.first_call).is_multiple_of(every) => {
                usual * every
            }
            Rhythm::Bursts(_) => return,
        };
        if site == Site::Native {
            leak_natively(bytes);
        } else {
            self.kept.push(self.plan.memory.allocate_in(bytes, leak.block_bytes));
        }
    }

    fn go_on(&mut self) {
        match self.plan.afterwards {
            Afterwards::Nothing => {}
            Afterwards::Evaluation(calls) => {
                let _evaluate = resource_scope!("evaluate");
                drop(
                    (0..calls)
                        .map(|call| resource_scope!("predict", { self.batch(call % 7) }))
                        .collect::<Vec<_>>(),
                );
            }
            Afterwards::Serving => {
                for call in 0..self.plan.calls * 2 {
                    resource_scope!("serve", { drop(self.batch(call % 7)) });
                }
            }
        }
    }
}
