use cudarc::driver::{CudaContext, sys};

fn main() {
    let stream = CudaContext::new(0).unwrap().default_stream();
    let ((), report) = memtrace::measure("spike", || drop(stream.alloc_zeros::<u8>(3 << 20)));
    println!("bindings {}", sys::CUDA_VERSION);
    println!("peak {}", report.devices[0].vram_peak_bytes);
}
