//! Takes the place of libtorch's CUDA allocator, with two devices and segments of 20 MiB.

#![allow(unsafe_code)]

// Links libc10.
use torch_sys as _;

// SAFETY: these are the signatures in allocator.cpp, whose functions take any value.
unsafe extern "C" {
    safe fn stand_in_install();
    safe fn stand_in_change(device: i8, bytes: i64);
}

/// Makes the stand-in the process's CUDA allocator.
pub fn install() {
    stand_in_install();
}

/// Memory that is on the stand-in's books until it is dropped.
#[derive(Debug)]
pub struct Block {
    device: i8,
    bytes: i64,
}

impl Block {
    /// Allocates on device 0 or 1.
    pub fn new(device: i8, bytes: u64) -> Self {
        let bytes = bytes as i64;
        stand_in_change(device, bytes);
        Self { device, bytes }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        stand_in_change(self.device, -self.bytes);
    }
}
