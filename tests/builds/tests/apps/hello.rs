#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[memtrace::track_resources]
fn train_step() -> Vec<u8> {
    memtrace::resource_scope!("forward", { vec![1; 3 << 20] })
}

fn main() {
    let _memtrace = memtrace::init();
    train_step();
}
