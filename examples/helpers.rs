//! The helpers around a training loop: devices, model size, rank, the monitor and snapshots.
//!
//! ```text
//! cargo run --release --example helpers
//! mpirun -n 3 target/release/examples/helpers    # only rank 0 prints
//! ```

use memtrace::{DeviceInfo, InvalidArgument, ModelSize, Monitor, Snapshot};
use network::{Batch, Network};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

fn main() -> Result<(), InvalidArgument> {
    let _memtrace = memtrace::init();
    // A launcher that memtrace does not know can hand the rank over itself.
    if let Some(rank) = std::env::var("WORKER_INDEX").ok().and_then(|index| index.parse().ok()) {
        memtrace::set_rank(rank);
    }
    let device: DeviceInfo = "cpu".parse()?;
    if memtrace::is_rank0() {
        println!("{} device(s); training on {device}", memtrace::devices().len());
    }

    let before = Snapshot::capture();
    let mut network = Network::default();
    let batches: Vec<_> =
        (0..100).map(|batch| Batch::new(2048, memtrace::rank() * 100 + batch)).collect();
    let add =
        |size: ModelSize, weights: &network::Matrix| size.with_shape(&weights.shape(), Some(4));
    network.weights.iter().fold(ModelSize::of::<Network>(), add).log();
    memtrace::log_gpu_memory("after loading");

    let monitor = Monitor::every(50)?;
    for (index, batch) in batches.iter().enumerate() {
        network.descend(&network.backward(batch, &network.forward(batch)));
        monitor.after_iter("train", index);
    }

    let after = Snapshot::capture_trimmed();
    if memtrace::is_rank0() {
        println!("{after}\n{}", &after - &before);
    }
    Ok(())
}
