//! The `peak_alloc` allocator.

#[global_allocator]
static ALLOC: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

fn main() {
    println!("{}", memtrace_benches::allocation_case(&memtrace_benches::case()));
}
