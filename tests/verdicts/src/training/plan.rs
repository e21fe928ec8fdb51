//! What a generated program does. Every feature is drawn apart from the others, and the leak too.

use super::memory::Memory;
use crate::random::Random;

const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub memory: Memory,
    /// Of the main loop, over all epochs.
    pub calls: u64,

    /// Whether one scope is around it all, and frees everything before it ends.
    pub has_main: bool,
    /// A model is loaded in this many calls.
    pub layers_to_load: u64,
    /// The first calls allocate workspaces.
    pub warm_up_calls: u64,
    /// Calls in flight at once. With more than one it is a server, which has no epochs.
    pub clients: u64,
    /// Each keeps its activations until the call ends.
    pub layers: u64,
    pub activation_bytes: u64,
    pub batches: Batches,
    pub batch_bytes: u64,
    /// Up to this many batches wait in a queue. With none, they are made outside scopes.
    pub prefetch: u64,
    pub cache: Option<Cache>,
    pub epochs: Option<Epochs>,
    pub afterwards: Afterwards,
    pub leak: Option<Leak>,
}

#[derive(Clone, Copy, Debug)]
pub enum Batches {
    Even,
    Uneven,
    Growing,
}

/// It is full, or nearly, by two thirds of the run.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    pub policy: Policy,
    pub items: u64,
    pub item_bytes: u64,
    pub block_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Each call replaces the oldest item.
    Ring,
    /// Calls add items until it is full.
    FillOnce,
    /// The same, and then its scope is no longer called.
    FillAndStop,
    /// Calls ask for random keys, and add those that are missing.
    Misses,
}

/// Each gathers a result from every call, and frees them at its end.
#[derive(Clone, Copy, Debug)]
pub struct Epochs {
    pub count: u64,
    pub has_run_time_names: bool,
    pub result_bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Afterwards {
    Nothing,
    /// It gathers this many results, and frees them.
    Evaluation(u64),
    /// A healthy phase, longer than the main loop.
    Serving,
}

#[derive(Clone, Copy, Debug)]
pub struct Leak {
    pub site: Site,
    pub first_call: u64,
    pub bytes_a_call: u64,
    pub block_bytes: u64,
    pub rhythm: Rhythm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Step,
    /// Among its activations.
    Layer,
    /// In a scope that does nothing else.
    Metrics,
    /// Among the batches that wait in the queue.
    Fetch,
    /// In the scope that runs the loop, or outside scopes if there is none.
    Loop,
    Native,
}

#[derive(Clone, Copy, Debug)]
pub enum Rhythm {
    Steady,
    Uneven,
    /// All at once, at every so many calls.
    Bursts(u64),
}

impl Plan {
    pub fn healthy(random: &mut Random, memory: Memory) -> Self {
        let calls = random.scale(20..=3000);
        let clients = if random.chance(0.25) { random.scale(2..=(calls / 8).min(64)) } else { 1 };
        let cache = Cache {
            policy: random.pick(&[
                Policy::Ring,
                Policy::Ring,
                Policy::FillOnce,
                Policy::FillAndStop,
                Policy::Misses,
            ]),
            items: random.scale(4..=(calls * 2 / 3).min(1000)),
            item_bytes: random.scale(8 * KIB..=4 * MIB),
            block_bytes: random.scale(256..=4 * MIB),
        };
        let epochs = Epochs {
            count: random.within(2..=(calls / 10).min(8)),
            has_run_time_names: random.chance(0.4),
            result_bytes: random.scale(KIB..=4 * MIB),
        };
        let evaluation = Afterwards::Evaluation(random.scale(5..=300));
        Self {
            memory,
            calls,

            has_main: random.chance(0.3),
            layers_to_load: if random.chance(0.3) { random.scale(4..=450) } else { 0 },
            warm_up_calls: random.pick(&[0, 1, 2, 3]),
            clients,
            layers: random.pick(&[1, 1, 1, 2, 6, 23]),
            activation_bytes: random.scale(64 * KIB..=64 * MIB),
            batches: random.pick(&[
                Batches::Even,
                Batches::Uneven,
                Batches::Uneven,
                Batches::Growing,
            ]),
            batch_bytes: random.scale(256 * KIB..=64 * MIB),
            prefetch: if random.chance(0.4) { random.scale(1..=(calls / 6).min(16)) } else { 0 },
            cache: random.chance(0.5).then_some(cache),
            epochs: (clients == 1 && random.chance(0.35)).then_some(epochs),
            afterwards: random.pick(&[
                Afterwards::Nothing,
                Afterwards::Nothing,
                evaluation,
                Afterwards::Serving,
            ]),
            leak: None,
        }
    }

    /// A healthy plan with a leak of at least 4 MiB over at least 20 calls.
    pub fn leaking(random: &mut Random, memory: Memory) -> Self {
        let plan = Self::healthy(random, memory);
        let calls = if random.chance(0.25) { random.within(20..=plan.calls) } else { plan.calls };
        let bytes_a_call = random.scale(4 * MIB..=2048 * MIB).div_ceil(calls);
        let fetch = if plan.prefetch > 0 { Site::Fetch } else { Site::Step };
        let sites =
            [Site::Step, Site::Layer, Site::Layer, Site::Metrics, fetch, Site::Loop, Site::Native];
        let bursts = Rhythm::Bursts(random.scale(2..=(calls / 10).min(50)));
        let leak = Leak {
            site: random.pick(&sites),
            first_call: plan.calls - calls,
            bytes_a_call,
            block_bytes: if random.chance(0.5) { u64::MAX } else { random.scale(64..=MIB) },
            rhythm: random.pick(&[Rhythm::Steady, Rhythm::Steady, Rhythm::Uneven, bursts]),
        };
        Self { leak: Some(leak), ..plan }
    }
}
