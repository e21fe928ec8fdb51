//! Your own subscriber instead of `memtrace::init()`: it collects typed reports, and prints
//! memtrace's lines and its summary beside the program's ordinary log.
//!
//! ```text
//! cargo run --release --example subscriber
//! ```

use memtrace::layer::Collector;
use memtrace::{Budget, BudgetError, track_resources};
use network::{Batch, Network};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[track_resources(fields(batch_size))]
fn evaluate(network: &Network, batch_size: usize) -> f32 {
    network.forward(&Batch::new(batch_size, 0)).loss()
}

fn main() -> Result<(), BudgetError> {
    let (memtrace, _summary_at_exit) = memtrace::builder().build();
    let collector = Collector::new();
    let others = filter_fn(|event| event.target().split("::").next() != Some("memtrace"));
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_filter(others))
        .with(memtrace)
        .with(collector.clone())
        .init();

    let network = Network::default();
    for batch_size in [256, 1024, 4096] {
        let loss = evaluate(&network, batch_size);
        tracing::info!(batch_size, loss, "evaluated");
    }

    for report in collector.reports() {
        let batch_size = report.fields.get("batch_size");
        if let (Some(batch_size), Some(peak)) = (batch_size, report.heap_peak_delta_bytes) {
            println!("a batch of {batch_size} peaks at {peak} bytes");
        }
        report.check(&Budget::new().heap(16 << 20))?;
    }
    Ok(())
}
