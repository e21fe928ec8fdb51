//! Trains a small network on the CPU, and reports what each part of each step costs.
//!
//! ```text
//! cargo run --release --example train
//! ```

use memtrace::{resource_scope, track_resources};
use network::{Batch, Network};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[track_resources]
fn train_step(network: &mut Network, batch: &Batch) -> f32 {
    let activations = resource_scope!("forward", { network.forward(batch) });
    let gradients = resource_scope!("backward", { network.backward(batch, &activations) });
    resource_scope!("optimizer", { network.descend(&gradients) });
    activations.loss()
}

fn main() {
    let _memtrace = memtrace::init();
    let (mut network, batch) = (Network::default(), Batch::new(8192, 0));
    for step in 1..=8 {
        let loss = train_step(&mut network, &batch);
        println!("step {step}: loss {loss:.4}");
    }
}
