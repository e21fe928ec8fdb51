//! A service whose C library leaks. Rust's heap is flat, and one line gives the rest an owner.
//!
//! ```text
//! RUST_LOG=warn cargo run --example service
//! ```
//!
//! Under `memtrace run --`, the verdict also has the line that allocates.

#![expect(unsafe_code, reason = "stands for a C library")]

use std::ffi::{c_int, c_void};
use std::hint::black_box;

use memtrace::{resource_scope, track_resources};
use network::{Batch, Network};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

memtrace::track_malloc!();

unsafe extern "C" {
    fn malloc(bytes: usize) -> *mut c_void;
    fn memset(block: *mut c_void, byte: c_int, bytes: usize) -> *mut c_void;
}

/// It never frees its scratch space.
#[inline(never)]
fn native_normalize() {
    const SCRATCH_BYTES: usize = 100 << 10;
    // SAFETY: the write stays within the new block.
    unsafe {
        let scratch = black_box(malloc(SCRATCH_BYTES));
        assert!(!scratch.is_null());
        memset(scratch, 1, SCRATCH_BYTES);
    }
}

#[track_resources]
fn embed(network: &Network, request: u32) -> f32 {
    network.forward(&Batch::new(64, request)).loss()
}

#[track_resources]
fn rerank(network: &Network, request: u32) -> f32 {
    let score = network.forward(&Batch::new(256, request)).loss();
    resource_scope!("normalize", { native_normalize() });
    score
}

fn main() {
    let _memtrace = memtrace::init();
    let network = Network::default();
    let serve = |request| {
        if request % 3 == 0 { rerank(&network, request) } else { embed(&network, request) }
    };
    println!("mean score {:.4}", (0..1500).map(serve).sum::<f32>() / 1500.0);
}
