//! A library with memtrace inside it, for a test to load and unload.

/// Measures a scope, which starts the listener, and says whether that is on.
#[expect(unsafe_code, reason = "a library's export")]
#[unsafe(no_mangle)]
pub extern "C" fn measure_a_scope() -> bool {
    memtrace::measure("plugin", || ()).1.vram_allocs.is_some()
}
