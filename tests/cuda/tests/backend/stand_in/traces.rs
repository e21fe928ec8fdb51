//! Real programs' calls give the simulated driver the figures that they gave the real one.

use std::collections::{BTreeMap, BTreeSet};

use cuda_tests::client::{Gpu, memory};
use cuda_tests::cupti::{Subscriber, take_heard};
use cuda_tests::trace::{self, Line};
use cuda_tests::{StandIn, simulated};
use cudarc::driver::result::mem_pool;
use cudarc::driver::sys::CUmemPool_attribute::{
    CU_MEMPOOL_ATTR_USED_MEM_CURRENT as USED, CU_MEMPOOL_ATTR_USED_MEM_HIGH as USED_HIGH,
};

/// What cuBLAS holds beside the pool in the candle traces.
const CUBLAS_BYTES: u64 = 67_437_568;

#[test]
fn every_trace_is_heard_as_it_was_recorded() {
    for name in trace::NAMES {
        StandIn::new("").with_cupti().run(|| {
            let _gpu = Gpu::open(0);
            Subscriber::witness().unwrap();
            let mut threads = BTreeMap::new();
            trace::play(&trace::load(name), |line| {
                let Line::Call(call) = line else { return };
                let [heard] = &take_heard()[..] else { panic!("{call:?} was not heard once") };
                assert_eq!(
                    (&heard.name, heard.id, heard.result),
                    (&call.name, call.id, call.result)
                );
                assert!(
                    heard.bytes.is_none_or(|bytes| bytes == call.size),
                    "{heard:?} for {call:?}"
                );
                assert_eq!(heard.context.0 == 0, call.result == 201);
                assert_eq!(*threads.entry(call.thread).or_insert(heard.thread), heard.thread);
            });
            assert_eq!(threads[&1], std::thread::current().id());
            assert_ne!(threads.get(&2), threads.get(&1));
        });
    }
}

#[test]
fn every_file_is_a_named_trace() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/traces")).unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let names = files.filter_map(|file| file.strip_suffix(".jsonl.gz").map(str::to_owned));
    assert_eq!(names.collect::<BTreeSet<_>>(), trace::NAMES.map(str::to_owned).into());
}

#[test]
fn the_pool_has_the_real_ones_use_and_peak_at_every_close() {
    for (name, highest) in [("candle-leak", 2_224_445_024), ("candle-oom", 147_431_925_824)] {
        simulated("", || {
            let gpu = Gpu::open(0);
            // The first is the whole run's, and the rest are the open scopes'.
            let mut peaks = vec![0];
            trace::play(&trace::load(name), |line| {
                if let Line::Call(_) = line {
                    return;
                }
                let (used, high) = (gpu.pool_attribute(USED), gpu.pool_attribute(USED_HIGH));
                // SAFETY: the pool is alive, and the attribute is a `u64`.
                unsafe {
                    mem_pool::set_attribute(gpu.pool(), USED_HIGH, [0_u64].as_mut_ptr().cast())
                }
                .unwrap();
                for peak in &mut peaks {
                    *peak = high.max(*peak);
                }
                if let &Line::Close { pool_used, pool_peak, .. } = line {
                    assert_eq!((used, peaks.pop()), (pool_used, Some(pool_peak)), "{line:?}");
                } else {
                    peaks.push(used);
                }
            });
            assert_eq!(peaks, [highest - CUBLAS_BYTES]);
        });
    }
}

/// Plays a trace, and holds `measure` against the framework's `figure` at each of its `marks`.
fn assert_marks(name: &str, figure: &str, marks: usize, measure: impl Fn(&Gpu, u64) -> u64) {
    simulated("context=0", || {
        let gpu = Gpu::open(0);
        let (mut plain, mut checked) = (BTreeMap::new(), 0);
        trace::play(&trace::load(name), |line| match line {
            Line::Call(call) if call.name == "cuMemAlloc_v2" && call.result == 0 => {
                plain.insert(call.address, call.size);
            }
            Line::Call(call) if call.name == "cuMemFree_v2" => _ = plain.remove(&call.address),
            Line::Mark { figures } if figures.contains_key(figure) => {
                assert_eq!(measure(&gpu, plain.values().sum()), figures[figure], "{name}");
                checked += 1;
            }
            _ => {}
        });
        assert_eq!(checked, marks);
    });
}

#[test]
fn the_frameworks_own_figures_hold_at_every_mark() {
    let on_card = || memory::used_on_card().unwrap();
    assert_marks("torch-native", "reserved", 3, |_, _| on_card() - 134_481_920);
    assert_marks("torch-expandable", "reserved", 3, |_, plain| on_card() - plain);
    assert_marks("torch-async", "allocated", 3, |gpu, _| gpu.pool_attribute(USED));
    assert_marks("jax", "pool_bytes", 1, |_, plain| on_card() - plain);
    // The graph's program has workspaces of 64 MiB and 129 KiB that PyTorch does not count.
    assert_marks("torch-graph", "reserved", 1, |_, _| on_card() - 67_240_960);
}
