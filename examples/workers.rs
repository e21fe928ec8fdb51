//! Work on rayon's threads: as their own, and carried into the scope that gave it to them.
//!
//! ```text
//! cargo run --release --example workers
//! ```

use memtrace::{carry_each, resource_scope, track_resources};
use network::{Activations, Batch, Network};
use rayon::prelude::*;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

/// What the workers allocate is theirs, `during embed`.
#[track_resources]
fn embed(network: &Network, shards: u32) -> Vec<Activations> {
    (0..shards).into_par_iter().map(|shard| network.forward(&Batch::new(8192, shard))).collect()
}

#[track_resources]
fn evaluate(network: &Network, shards: u32) -> f32 {
    let loss_of =
        |shard| resource_scope!("shard", { network.forward(&Batch::new(8192, shard)).loss() });
    // Without `carry_each`, `evaluate` would miss the workers' heap, and `shard` have no parent.
    (0..shards).into_par_iter().map(carry_each(loss_of)).sum::<f32>() / shards as f32
}

fn main() {
    let _memtrace = memtrace::init();
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(2).thread_name(|it| format!("rayon-{it}"));
    pool.build_global().expect("the pool is set up once");
    let network = Network::default();
    println!("{} shards embedded", embed(&network, 4).len());
    println!("loss {:.4}", evaluate(&network, 4));
}
