//! Counts rayon's workers toward the scope that gave them their work.
//!
//! ```text
//! cargo run --release --example workers
//! ```

use memtrace::{carry_each, resource_scope, track_resources};
use network::{Batch, Network};
use rayon::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[track_resources]
fn evaluate(network: &Network, shards: u32) -> f32 {
    let loss_of =
        |shard| resource_scope!("shard", { network.forward(&Batch::new(8192, shard)).loss() });
    // Without `carry_each`, `evaluate` would miss the workers' heap, and `shard` have no parent.
    (0..shards).into_par_iter().map(carry_each(loss_of)).sum::<f32>() / shards as f32
}

fn main() {
    let _memtrace = memtrace::init();
    println!("loss {:.4}", evaluate(&Network::default(), 4));
}
