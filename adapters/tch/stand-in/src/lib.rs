//! Takes the place of libtorch's CUDA allocator, with two devices and segments of 20 MiB.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};

// Links libc10.
use torch_sys as _;

// SAFETY: these are the signatures in allocator.cpp, whose functions take any value.
#[expect(improper_ctypes, reason = "C++ only passes the work back")]
unsafe extern "C" {
    safe fn stand_in_install();
    safe fn stand_in_change(device: i8, address: usize, bytes: i64);
    safe fn stand_in_count(
        work: extern "C" fn(&mut Work<'_>),
        argument: &mut Work<'_>,
        counted: &mut [usize; 2],
    );
}

#[repr(C)]
struct Work<'a>(*mut &'a mut dyn FnMut());

/// Runs `work` under a profiler of libtorch's kind, and gives the bytes that libtorch last said that
/// it had on the CPU, and the most.
pub fn count_on_the_cpu(mut work: &mut dyn FnMut()) -> [usize; 2] {
    extern "C" fn run(work: &mut Work<'_>) {
        // SAFETY: it points to the caller's argument, which nothing else uses meanwhile.
        unsafe { (*work.0)() }
    }
    let mut counted = [0; 2];
    stand_in_count(run, &mut Work(&raw mut work), &mut counted);
    counted
}

/// Asks device 0 for more than it has.
pub fn refuse(bytes: u64) {
    stand_in_change(0, 0, bytes as i64);
}

/// Makes the stand-in the process's CUDA allocator.
pub fn install() {
    stand_in_install();
}

/// Memory that is on the stand-in's books until it is dropped.
#[derive(Debug)]
pub struct Block {
    device: i8,
    address: usize,
    bytes: i64,
}

impl Block {
    /// Allocates on device 0 or 1.
    pub fn new(device: i8, bytes: u64) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(512);
        let (address, bytes) = (NEXT.fetch_add(512, Ordering::Relaxed), bytes as i64);
        stand_in_change(device, address, bytes);
        Self { device, address, bytes }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        stand_in_change(self.device, self.address, -self.bytes);
    }
}
