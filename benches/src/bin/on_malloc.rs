//! `track_malloc!`, beside memtrace's allocator.

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

fn main() {
    println!("{}", memtrace_benches::allocation_case(&memtrace_benches::case()));
}
