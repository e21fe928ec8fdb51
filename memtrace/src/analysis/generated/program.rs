//! Carries a plan out.

use std::collections::VecDeque;

use super::plan::{Afterwards, Batches, Plan, Policy, Rhythm, Site};
use super::process::{Blocks, MIB, Place, Process};

struct Program<'a> {
    plan: Plan,
    process: Process<'a>,
    /// What lives until the program ends, the leak included.
    kept: Vec<Blocks>,
    cache: VecDeque<Blocks>,
    queue: VecDeque<Blocks>,
    fetched: u64,
    results: Vec<Blocks>,
}

/// A call of the main loop that has done its forward pass.
struct InFlight {
    step: Place,
    call: u64,
    batch: Blocks,
    activations: Vec<Blocks>,
}

pub(super) fn run(plan: Plan, process: Process<'_>) {
    let (kept, cache, queue, results) = Default::default();
    let mut program = Program { plan, process, kept, cache, queue, fetched: 0, results };
    let main = plan.has_main.then(|| program.process.open(None, "main")).flatten();
    program.load(main);
    program.train(main);
    program.go_on(main);
    let Program { mut process, kept, cache, queue, .. } = program;
    process.free(main, kept.into_iter().chain(cache).chain(queue));
    process.close(main);
}

impl Program<'_> {
    fn load(&mut self, main: Place) {
        // Memory alone cannot tell a long load from a leak that stopped, so that needs its name.
        let is_long =
            self.plan.layers_to_load > 128 || self.plan.layers_to_load * 2 > self.plan.calls;
        let name = if is_long { "load_tensor" } else { "weights" };
        for _ in 0..self.plan.layers_to_load {
            let process = &mut self.process;
            let (scope, bytes) = (process.open(main, name), process.random.scale(MIB..=16 * MIB));
            let file = process.allocate(scope, bytes);
            self.kept.push(process.allocate(scope, bytes));
            process.work(self.plan.call_ns);
            process.free(scope, [file]);
            process.close(scope);
        }
    }

    fn train(&mut self, main: Place) {
        let Some(epochs) = self.plan.epochs else { return self.repeat(main, 0..self.plan.calls) };
        for number in 0..epochs.count {
            let name = if epochs.has_run_time_names { &format!("epoch {number}") } else { "epoch" };
            let epoch = self.process.open(main, name);
            let start = |number| self.plan.calls * number / epochs.count;
            self.repeat(epoch, start(number)..start(number + 1));
            self.process.free(epoch, self.results.drain(..));
            self.process.close(epoch);
        }
    }

    fn repeat(&mut self, outer: Place, calls: std::ops::Range<u64>) {
        let mut in_flight = Vec::new();
        for call in calls {
            self.leak(Site::Loop, outer, call, 1);
            in_flight.push(self.begin(outer, call));
            let wanted = self.process.random.within(self.plan.clients / 2..=self.plan.clients - 1);
            while in_flight.len() as u64 > wanted {
                let next = self.process.random.within(0..=in_flight.len() as u64 - 1);
                self.finish(outer, in_flight.swap_remove(next as usize));
            }
        }
        for step in in_flight {
            self.finish(outer, step);
        }
    }

    fn batch_bytes(&mut self, call: u64) -> u64 {
        let most = self.plan.batch_bytes;
        match self.plan.batches {
            Batches::Even => most,
            Batches::Uneven => self.process.random.within(most / 4..=most),
            Batches::Growing => most / 4 + most * call / self.plan.calls,
        }
    }

    fn next_batch(&mut self, outer: Place, call: u64) -> Blocks {
        if self.plan.prefetch == 0 {
            let bytes = self.batch_bytes(call);
            return self.process.allocate(None, bytes);
        }
        // The loader keeps about the pace of the loop, so the queue's length wanders.
        let wanted = (self.queue.len() as u64 + self.process.random.within(0..=2)).max(1);
        while (self.queue.len() as u64) < wanted.min(self.plan.prefetch + 1) {
            let (fetch, bytes) = (self.process.open(outer, "fetch"), self.batch_bytes(call));
            self.queue.push_back(self.process.allocate(fetch, bytes));
            self.leak(Site::Fetch, fetch, self.fetched, 1);
            self.fetched += 1;
            self.process.close(fetch);
        }
        self.queue.pop_front().unwrap()
    }

    fn begin(&mut self, outer: Place, call: u64) -> InFlight {
        let (plan, batch) = (self.plan, self.next_batch(outer, call));
        let step = self.process.open(outer, "step");
        let forward = self.process.open(step, "forward");
        let mut activations = Vec::new();
        for _ in 0..plan.layers {
            let layer = self.process.open(forward, "layer");
            let bytes =
                self.process.random.within(plan.activation_bytes / 2..=plan.activation_bytes);
            activations.push(self.process.allocate(layer, bytes));
            if call < plan.warm_up_calls {
                self.kept.push(self.process.allocate(layer, 2 * bytes));
            }
            self.leak(Site::Layer, layer, call, plan.layers);
            self.process.work(plan.call_ns / plan.layers / 2);
            self.process.close(layer);
        }
        self.process.close(forward);
        InFlight { step, call, batch, activations }
    }

    fn finish(&mut self, outer: Place, InFlight { step, call, batch, activations }: InFlight) {
        self.process.work(self.plan.call_ns / 2);
        self.use_the_cache(step);
        let metrics = self.process.open(step, "metrics");
        self.leak(Site::Metrics, metrics, call, 1);
        self.leak(Site::Native, metrics, call, 1);
        self.process.close(metrics);
        self.leak(Site::Step, step, call, 1);
        if let Some(epochs) = self.plan.epochs {
            self.results.push(self.process.allocate(step, epochs.result_bytes));
        }
        self.process.free(step, activations);
        self.process.close(step);
        self.process.free(outer, [batch]);
    }

    fn use_the_cache(&mut self, step: Place) {
        let Some(cache) = self.plan.cache else { return };
        let missing = cache.items - self.cache.len() as u64;
        if cache.policy == Policy::FillAndStop && missing == 0 {
            return;
        }
        let scope = self.process.open(step, "cache");
        let items = match cache.policy {
            Policy::Ring => 1,
            Policy::FillOnce | Policy::FillAndStop => missing.min(1),
            Policy::Misses => (0..4).fold(0, |added, _| {
                added + u64::from(self.process.random.within(1..=cache.items) <= missing - added)
            }),
        };
        for _ in 0..items {
            let bytes = self.process.random.within(1..=2 * cache.item_bytes);
            self.cache.push_back(self.process.allocate_in(scope, bytes, cache.block_bytes));
        }
        if self.cache.len() as u64 > cache.items {
            self.process.free(scope, self.cache.pop_front());
        }
        self.process.close(scope);
    }

    /// Leaks one of `parts` of this call's bytes, if the plan has its leak here.
    fn leak(&mut self, site: Site, place: Place, call: u64, parts: u64) {
        let Some(leak) = self.plan.leak.filter(|it| it.site == site && call >= it.first_call)
        else {
            return;
        };
        let usual = leak.bytes_a_call.div_ceil(parts);
        let bytes = match leak.rhythm {
            Rhythm::Steady => usual,
            Rhythm::Uneven => self.process.random.within(usual / 4..=2 * usual),
            Rhythm::Bursts(every) if (call - leak.first_call).is_multiple_of(every) => {
                usual * every
            }
            Rhythm::Bursts(_) => return,
        };
        if site == Site::Native {
            self.process.malloc(bytes);
        } else {
            self.kept.push(self.process.allocate_in(place, bytes, leak.block_bytes));
        }
    }

    fn go_on(&mut self, main: Place) {
        let (outer, name, calls) = match self.plan.afterwards {
            Afterwards::Nothing => return,
            Afterwards::Evaluation(calls) => {
                (self.process.open(main, "evaluate"), "predict", calls)
            }
            Afterwards::Serving => (main, "serve", self.plan.calls * 2),
        };
        for call in 0..calls {
            let (scope, bytes) = (self.process.open(outer, name), self.batch_bytes(call % 7));
            self.results.push(self.process.allocate(scope, bytes));
            self.process.work(self.plan.call_ns);
            if outer == main {
                self.process.free(scope, self.results.pop());
            }
            self.process.close(scope);
        }
        if outer != main {
            self.process.free(outer, self.results.drain(..));
            self.process.close(outer);
        }
    }
}
