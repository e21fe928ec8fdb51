//! A training loop with a common leak: it keeps each step's activations for the sake of their loss.
//!
//! Every call reports the same deltas as in a healthy run. The verdict at the end names the scope
//! whose allocations pile up. With `--fixed` the loop keeps only the number, and there is none.
//!
//! ```text
//! RUST_LOG=warn cargo run --release --example leak
//! RUST_LOG=warn cargo run --release --example leak -- --fixed
//! ```

use memtrace::{resource_scope, track_resources};
use network::{Activations, Batch, Network};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[track_resources(fields(step))]
fn train_step(network: &mut Network, batch: &Batch, step: u32) -> Activations {
    let activations = resource_scope!("forward", { network.forward(batch) });
    let gradients = resource_scope!("backward", { network.backward(batch, &activations) });
    resource_scope!("optimizer", { network.descend(&gradients) });
    activations
}

fn main() {
    let _memtrace = memtrace::init();
    let fixed = std::env::args().any(|argument| argument == "--fixed");
    let (mut network, batch) = (Network::default(), Batch::new(4096, 0));

    let (mut losses, mut history) = (Vec::new(), Vec::new());
    for step in 1..=40 {
        let activations = train_step(&mut network, &batch, step);
        losses.push(activations.loss());
        if !fixed {
            history.push(activations);
        }
    }
    println!("loss {:.4} -> {:.4}", losses[0], losses[losses.len() - 1]);
}
