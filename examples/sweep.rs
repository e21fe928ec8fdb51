//! Finds the largest batch that trains in 64 MiB of heap, from a few small ones, and then runs it.
//!
//! ```text
//! MEMTRACE_RECORD=sweep.jsonl cargo run --release --example sweep
//! memtrace fit sweep.jsonl --scope train_step --by batch --limit 64MiB
//! cargo run --release --example sweep -- BATCH
//! ```

use std::alloc::System;
use std::num::ParseIntError;

use cap::Cap;
use memtrace::{Allocator, resource_scope, track_resources};
use network::{Batch, Network};

// A real limit: beyond it an allocation fails, and the program aborts.
#[global_allocator]
static ALLOC: Allocator<Cap<System>> = Allocator::new(Cap::new(System, 64 << 20));

#[track_resources(fields(batch = size))]
fn train_step(network: &mut Network, size: usize) -> f32 {
    let batch = resource_scope!("load", { Batch::new(size, 0) });
    let activations = resource_scope!("forward", { network.forward(&batch) });
    let gradients = resource_scope!("backward", { network.backward(&batch, &activations) });
    network.descend(&gradients);
    activations.loss()
}

fn main() -> Result<(), ParseIntError> {
    let _memtrace = memtrace::init();
    let sizes = match std::env::args().nth(1) {
        Some(size) => vec![size.parse()?],
        None => vec![512, 1024, 1536, 2048, 2560, 3072],
    };
    let mut network = Network::default();
    for size in sizes {
        println!("batch {size}: loss {:.4}", train_step(&mut network, size));
    }
    Ok(())
}
