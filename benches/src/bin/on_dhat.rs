//! The dhat allocator, with its profiler running.

#[global_allocator]
static ALLOC: dhat::Alloc = dhat::Alloc;

fn main() {
    let _profiler = dhat::Profiler::builder().testing().build();
    println!("{}", memtrace_benches::allocation_case(&memtrace_benches::case()));
}
