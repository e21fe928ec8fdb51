//! Prints how many driver calls a scope makes at most with one device. The benchmark table runs it
//! on the simulated driver, which counts them.

use cuda_tests::client::Gpu;
use cuda_tests::driver::Counters;

fn main() {
    let gpu = Gpu::open(0);
    gpu.spike(1);
    memtrace::measure("start-up", || ());
    // The most: the pool's mark needs a reset, and the thread has no context of its own.
    gpu.spike(1);
    let count = || Counters::during(|| drop(memtrace::measure("step", || ()))).calls_here();
    std::thread::scope(|threads| {
        threads.spawn(|| println!("{}", count()));
    });
}
