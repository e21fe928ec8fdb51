//! A CUDA program without memtrace, which holds 192 MiB at its peak.

use cudarc::driver::{CudaContext, DriverError, result};

#[expect(unsafe_code, reason = "cudarc's safe layer allocates only from the pool")]
fn main() -> Result<(), DriverError> {
    let stream = CudaContext::new(0)?.default_stream();
    let _from_the_pool = stream.alloc_zeros::<u8>(64 << 20)?;
    // SAFETY: the memory is never used, and is freed once.
    unsafe { result::free_sync(result::malloc_sync(128 << 20)?) }?;
    stream.alloc_zeros::<u8>(32 << 20).map(drop)
}
