//! A library with memtrace inside it, as a Python extension or a game's plugin would have.

#![expect(unsafe_code, reason = "exports a function by its name")]

use std::hint::black_box;

// It can do nothing in a library, and must do no harm.
memtrace::track_malloc!();

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

/// Runs ten scopes. It can leave the run going, as a guard in a static does, or be refused memory.
// SAFETY: no other symbol has this name.
#[unsafe(no_mangle)]
pub extern "C" fn run_plugin(keeps_the_guard: bool, is_refused: bool) {
    let guard = memtrace::init();
    for _ in 0..10 {
        memtrace::resource_scope!("plugin_step", { black_box(vec![1_u8; 1 << 20]) });
    }
    if is_refused {
        let _scope = memtrace::resource_scope!("try");
        black_box(Vec::<u8>::new().try_reserve(black_box(1 << 50))).ok();
    }
    if keeps_the_guard {
        std::mem::forget(guard);
    }
}
