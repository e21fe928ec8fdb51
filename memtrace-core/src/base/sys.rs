//! The few system calls that the standard library does not make for us.

#![allow(unsafe_code)]

/// Whether Linux keeps its own time by the [`counter`], having checked that it runs steadily and the
/// same on every core.
pub(crate) fn is_counter_steady() -> bool {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    cfg!(target_arch = "x86_64")
        && super::kernel_files::read_into(SOURCE, &mut [0; 8]) == Some(b"tsc\n")
}

/// The processor's time-stamp counter, or 0.
#[inline]
pub(crate) fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// The size of the pages that `/proc` counts in.
#[cfg(target_os = "linux")]
pub fn page_bytes() -> Option<u64> {
    // SAFETY: `sysconf` takes no pointer and has no precondition.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()
}

/// Asks the system allocator to give freed pages back, where it can be asked.
pub fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` is thread-safe and touches only memory that is already free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The bytes that the C library's allocator has handed out, and those that it keeps free.
#[derive(Clone, Copy, Debug, Default)]
pub struct MallocState {
    /// The bytes that it has handed out.
    pub in_use: u64,
    /// The bytes that it keeps for later.
    pub free: u64,
    /// The size of its arenas, which hold `free` and all but the largest blocks.
    pub in_arenas: u64,
}

/// It locks and walks every arena. `mallinfo2` came with glibc 2.33, so it is looked up and not linked.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn malloc_state() -> Option<MallocState> {
    use std::ffi::c_void;
    use std::sync::OnceLock;

    type Mallinfo2 = extern "C" fn() -> libc::mallinfo2;
    static MALLINFO2: OnceLock<Option<Mallinfo2>> = OnceLock::new();

    // SAFETY: the name ends in a nul, and the result is null or a function of this signature.
    let look_up = || unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Mallinfo2>>(address)
    };
    let info = (*super::sync::cached(&MALLINFO2, look_up))?();
    let (in_use, free) = ((info.uordblks + info.hblkhd) as u64, info.fordblks as u64);
    Some(MallocState { in_use, free, in_arenas: info.arena as u64 })
}

/// Only glibc tells it.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn malloc_state() -> Option<MallocState> {
    None
}

/// Whether Rust's global allocator takes its blocks from `malloc`: if so, it is given the very block
/// that `malloc` has just had back. Call it as memtrace.
pub fn is_rust_on_malloc() -> bool {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::hint::black_box;

    static IS_SO: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    let layout = Layout::new::<[u8; 1000]>();
    // SAFETY: the layout's size is not zero, and each block goes back as it came.
    let attempt = |_| unsafe {
        let address_from = |block: *mut u8, free: &dyn Fn(*mut u8)| {
            Some(black_box(block)).filter(|it| !it.is_null()).inspect(|&it| free(it))
        };
        let mallocs = address_from(System.alloc(layout), &|it| System.dealloc(it, layout));
        mallocs == address_from(std::alloc::alloc(layout), &|it| std::alloc::dealloc(it, layout))
    };
    *super::sync::cached(&IS_SO, || (0..4).any(attempt))
}

/// Whether the system's allocator has a few small blocks to give.
pub fn has_spare_memory() -> bool {
    has_spare_bytes(2048)
}

/// Whether the system's allocator has this many bytes to give. It is asked for them in small
/// blocks, since to free a large one changes how glibc serves the program from then on.
pub fn has_spare_bytes(bytes: usize) -> bool {
    super::guard::forwarding(|| can_allocate(bytes))
}

fn can_allocate(bytes: usize) -> bool {
    use std::alloc::{GlobalAlloc, Layout, System};

    const MAX_BLOCK_BYTES: usize = 64 << 10;

    let Ok(layout) = Layout::array::<u8>(bytes.clamp(1, MAX_BLOCK_BYTES)) else { return false };
    // SAFETY: the layout's size is not zero, and the block goes back as it came.
    unsafe {
        let block = std::hint::black_box(System.alloc(layout));
        if block.is_null() {
            return false;
        }
        let has_the_rest = bytes <= MAX_BLOCK_BYTES || can_allocate(bytes - MAX_BLOCK_BYTES);
        System.dealloc(block, layout);
        has_the_rest
    }
}

/// A limit that the kernel holds a process to.
#[derive(Clone, Copy, Debug)]
pub enum Rlimit {
    /// `ulimit -f`, past which a write to a file kills the process.
    FileSize,
    /// `ulimit -v`.
    AddressSpace,
    /// `ulimit -d`.
    DataSize,
}

/// The limit in bytes, if there is one.
pub fn limit(which: Rlimit) -> Option<u64> {
    #[cfg(unix)]
    {
        let resource = match which {
            Rlimit::FileSize => libc::RLIMIT_FSIZE,
            Rlimit::AddressSpace => libc::RLIMIT_AS,
            Rlimit::DataSize => libc::RLIMIT_DATA,
        };
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid for the write.
        let known = unsafe { libc::getrlimit(resource, &raw mut limit) } == 0;
        if known && limit.rlim_cur != libc::RLIM_INFINITY {
            return Some(limit.rlim_cur as _);
        }
    }
    let _ = which;
    None
}

/// The size past which a write to a file kills the process.
pub fn file_size_limit() -> Option<u64> {
    limit(Rlimit::FileSize)
}

/// The machine's memory, whatever container the process is in.
pub fn physical_bytes() -> Option<u64> {
    #[cfg(target_os = "linux")]
    // SAFETY: `sysconf` takes no pointer and has no precondition.
    return u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) })
        .ok()?
        .checked_mul(page_bytes()?);
    #[cfg(not(target_os = "linux"))]
    None
}

/// Runs `spawn` so that the thread it starts is never handed one of the program's signals.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    // SAFETY: all zeros is a valid set of signals, and both sets outlive the calls.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        spawned
    }
    #[cfg(not(unix))]
    spawn()
}

/// Gives each of two files the other's name. False if the system cannot.
///
/// To rename one file over another has ext4 start writing all of it to the disk first, which holds
/// up every write to it.
pub fn exchange_names(one: &std::path::Path, other: &std::path::Path) -> bool {
    #[cfg(target_os = "linux")]
    if let [Ok(one), Ok(other)] =
        [one, other].map(|it| std::ffi::CString::new(it.as_os_str().as_encoded_bytes()))
    {
        let (here, flags) = (libc::AT_FDCWD, libc::RENAME_EXCHANGE);
        // SAFETY: both paths end in a nul, and outlive the call.
        return unsafe {
            libc::syscall(libc::SYS_renameat2, here, one.as_ptr(), here, other.as_ptr(), flags)
        } == 0;
    }
    let _ = (one, other);
    false
}
