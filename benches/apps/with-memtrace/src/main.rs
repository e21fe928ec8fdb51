//! One tracked function, with heap figures and a summary.

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[memtrace::track_resources]
fn step() -> Vec<u8> {
    vec![1; 1024]
}

fn main() {
    let _memtrace = memtrace::init();
    std::hint::black_box(step());
}
