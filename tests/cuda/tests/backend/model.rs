//! Random programs, against a model in which each open scope watches every allocation.

use std::any::Any;

use cuda_tests::client::Gpu;
use cuda_tests::simulated;
use memtrace::resource_scope;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use test_support::{collect, seeded};

const DEVICES: usize = 2;

#[derive(Clone, Debug)]
enum Step {
    Allocate { device: usize, bytes: usize },
    Free(Index),
    Open(Kind),
    Close(Index),
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Synced,
    Unsynced,
    Only(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let kind =
        prop_oneof![Just(Kind::Synced), Just(Kind::Unsynced), (0..DEVICES).prop_map(Kind::Only)];
    prop_oneof![
        (0..DEVICES, 1..100_000_000_usize)
            .prop_map(|(device, bytes)| Step::Allocate { device, bytes }),
        any::<Index>().prop_map(Step::Free),
        kind.prop_map(Step::Open),
        any::<Index>().prop_map(Step::Close),
    ]
}

/// A device, its delta, what is in use and its peak.
type Figures = (String, Option<i64>, Option<u64>, u64);

struct OpenScope {
    _guard: Box<dyn Any>,
    kind: Kind,
    entry: [u64; DEVICES],
    peak: [u64; DEVICES],
}

impl OpenScope {
    fn open(kind: Kind, used: [u64; DEVICES]) -> Self {
        let guard: Box<dyn Any> = match kind {
            Kind::Synced => Box::new(resource_scope!("synced")),
            Kind::Unsynced => Box::new(resource_scope!("unsynced", sync = false)),
            Kind::Only(ordinal) => Box::new(resource_scope!("only", device = ordinal)),
        };
        Self { _guard: guard, kind, entry: used, peak: used }
    }

    /// Closes the scope, and says what it should have reported.
    fn close(self, used: [u64; DEVICES]) -> Vec<Figures> {
        let devices = match self.kind {
            Kind::Only(device) => device..device + 1,
            Kind::Synced | Kind::Unsynced => 0..DEVICES,
        };
        let figures = |device: usize| {
            let delta = used[device] as i64 - self.entry[device] as i64;
            (format!("cuda:{device}"), Some(delta), Some(used[device]), self.peak[device])
        };
        devices.map(figures).collect()
    }
}

/// Runs a program, and returns what each scope should report, in the order they closed.
fn run(gpus: &[Gpu; DEVICES], program: Vec<Step>) -> Vec<Vec<Figures>> {
    let (mut blocks, mut scopes, mut expected) = (Vec::new(), Vec::<OpenScope>::new(), Vec::new());
    let mut used = [0; DEVICES];
    for step in program {
        match step {
            Step::Allocate { device, bytes } => {
                blocks.push(gpus[device].0.alloc_zeros::<u8>(bytes).unwrap());
                used[device] += bytes as u64;
                for scope in &mut scopes {
                    scope.peak[device] = scope.peak[device].max(used[device]);
                }
            }
            Step::Free(which) if !blocks.is_empty() => {
                let block = blocks.swap_remove(which.index(blocks.len()));
                used[block.ordinal()] -= block.len() as u64;
            }
            Step::Open(kind) => scopes.push(OpenScope::open(kind, used)),
            Step::Close(which) if !scopes.is_empty() => {
                expected.push(scopes.remove(which.index(scopes.len())).close(used));
            }
            Step::Free(_) | Step::Close(_) => {}
        }
    }
    expected.extend(scopes.into_iter().map(|scope| scope.close(used)));
    expected
}

#[test]
fn scopes_that_open_and_close_in_any_order_match_the_model() {
    simulated("devices=2", || {
        let gpus = [Gpu::open(0), Gpu::open(1)];
        // Until a pool has been used, the figures are the whole card's.
        for gpu in &gpus {
            gpu.spike(1);
        }
        let programs = prop::collection::vec(step(), 0..80);
        let outcome = TestRunner::new(seeded(200)).run(&programs, |program| {
            let mut expected = Vec::new();
            let reports = collect(|| expected = run(&gpus, program));
            prop_assert_eq!(reports.len(), expected.len());
            for (report, expected) in reports.into_iter().zip(expected) {
                prop_assert!(report.devices.iter().all(|device| device.vram_peak_exact));
                let seen = report.devices.into_iter().map(|it| {
                    (it.device, it.vram_delta_bytes, it.vram_current_bytes, it.vram_peak_bytes)
                });
                prop_assert_eq!(seen.collect::<Vec<_>>(), expected);
            }
            Ok(())
        });
        outcome.unwrap();
    });
}
