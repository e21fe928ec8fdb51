//! What a default scope waits for on this machine.

use memtrace::WaitedFor;
use memtrace_cuda as cuda;

use super::answer::{Answer, Stop};
use super::gpu;

/// Found by measuring one, in the order of a program that calls `init` before it uses CUDA.
pub fn of_a_default_scope(ordinal: u16) -> Answer<WaitedFor> {
    cuda::status();
    gpu::open(ordinal)?;
    let ((), report) = memtrace::measure("doctor", || ());
    let waited_for = report.fullest_device().and_then(|device| device.memtrace_waited_for);
    waited_for.ok_or_else(|| Stop::skip("the scope did not wait"))
}
