//! Small, stable numbers for threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::LocalKey;

/// This thread's number: from 1, in the order that threads ask.
#[inline]
pub fn number() -> u64 {
    static NUMBERED: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    assigned(&NUMBER, &NUMBERED)
}

/// Like [`number`], but counted apart, so that a thread that only allocates uses up none of those.
/// It spreads threads over shards.
#[inline]
pub fn slot() -> usize {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    thread_local!(static SLOT: Cell<u64> = const { Cell::new(0) });
    assigned(&SLOT, &TAKEN) as usize
}

#[inline]
fn assigned(own: &'static LocalKey<Cell<u64>>, last: &AtomicU64) -> u64 {
    if own.get() == 0 {
        own.set(last.fetch_add(1, Ordering::Relaxed) + 1);
    }
    own.get()
}

/// The calling thread's name, as the system keeps it: on Linux its first 15 bytes. `None` for the
/// main thread, and where the system cannot say. It allocates nothing.
#[cfg(any(target_os = "linux", target_os = "macos"))]
#[expect(unsafe_code, reason = "the standard library's way allocates")]
pub(crate) fn name(buffer: &mut [u8; 64]) -> Option<&str> {
    // SAFETY: the buffer has the length that is given, and the other calls have no precondition.
    unsafe {
        #[cfg(target_os = "linux")]
        let is_main = libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid());
        #[cfg(target_os = "macos")]
        let is_main = libc::pthread_main_np() != 0;
        let (start, length) = (buffer.as_mut_ptr().cast(), buffer.len());
        (!is_main && libc::pthread_getname_np(libc::pthread_self(), start, length) == 0)
            .then_some(())?;
    }
    let name = std::ffi::CStr::from_bytes_until_nul(buffer).ok()?;
    Some(name.to_bytes().utf8_chunks().next()?.valid())
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(crate) fn name(_: &mut [u8; 64]) -> Option<&str> {
    None
}

/// Has the calling thread run `hook` as it exits. False if it cannot. A thread has one such hook.
///
/// A thread-local's destructor keeps `dlclose` from unmapping the hook. But to register one takes the
/// loader's lock, and `malloc` may be called on a thread that a library's constructor is waiting for.
/// So code that `is_never_unloaded` uses a key of the C library's.
pub(crate) fn at_exit(hook: fn(), is_never_unloaded: bool) -> bool {
    struct Hook(Cell<Option<fn()>>);

    impl Drop for Hook {
        fn drop(&mut self) {
            self.0.get().inspect(|hook| hook());
        }
    }

    thread_local!(static HOOK: Hook = const { Hook(Cell::new(None)) });

    if is_never_unloaded {
        #[cfg(unix)]
        return at_exit_by_key(hook);
    }
    // The C library allocates to register the destructor, and aborts if it cannot.
    super::sys::has_spare_memory() && HOOK.try_with(|it| it.0.set(Some(hook))).is_ok()
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library has no such keys")]
fn at_exit_by_key(hook: fn()) -> bool {
    use std::ffi::c_void;
    use std::sync::OnceLock;

    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

    unsafe extern "C" fn run(hook: *mut c_void) {
        // SAFETY: the key's only values are the `fn()`s that are set below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(hook)() }
    }

    // SAFETY: `key` is valid for the write, and is used only if that succeeded.
    unsafe {
        let create = || {
            let mut key = 0;
            (libc::pthread_key_create(&raw mut key, Some(run)) == 0).then_some(key)
        };
        super::sync::cached(&KEY, create)
            .is_some_and(|key| libc::pthread_setspecific(key, hook as *const c_void) == 0)
    }
}
