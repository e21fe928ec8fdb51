//! Keeps a stream busy with no kernel, once in a process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use memtrace_cuda::{self as cuda, Result};

use super::gpu::Stream;

static IS_RELEASED: AtomicBool = AtomicBool::new(false);
static IS_DONE: AtomicBool = AtomicBool::new(false);

/// The work lasts until it is released, or for `length`.
pub fn queue(stream: Stream, length: Duration) -> Result {
    extern "C" fn keep_busy(milliseconds: usize) {
        let end = Instant::now() + Duration::from_millis(milliseconds as u64);
        while !IS_RELEASED.load(Ordering::SeqCst) && Instant::now() < end {
            thread::sleep(Duration::from_millis(1));
        }
        IS_DONE.store(true, Ordering::SeqCst);
    }
    cuda::cuLaunchHostFunc(stream.0, keep_busy, length.as_millis() as usize)
}

pub fn release() {
    IS_RELEASED.store(true, Ordering::SeqCst);
}

pub fn is_done() -> bool {
    IS_DONE.load(Ordering::SeqCst)
}
