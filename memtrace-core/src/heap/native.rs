//! The blocks of C and C++.
//!
//! An executable or a preloaded library that defines `malloc` gets the calls of every library, and
//! those of C++'s `new`. [`define_malloc!`](crate::define_malloc) defines it and its kin as the
//! `hooks`, which pass each call on to the `next` definition and count the block.

#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
pub mod hooks;
pub mod mapped;
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
pub mod next;
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
pub mod others;

/// Defines functions of the C library's, each as the one with its name in `$module`.
#[macro_export]
#[doc(hidden)]
macro_rules! define_as {
    ($module:ident: $($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        #[inline(never)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the contract of the C library's function.
            unsafe { $crate::heap::native::$module::$name($($argument),*) }
        }
    )*};
}

/// Defines `malloc` and its kin. With `unwinder`, it also covers a libgcc that the program shares.
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
#[macro_export]
macro_rules! define_malloc {
    () => {
        const _: () = {
            use ::core::ffi::{c_int, c_void};

            $crate::define_as! { hooks:
                malloc(bytes: usize) -> *mut c_void;
                calloc(count: usize, bytes: usize) -> *mut c_void;
                realloc(block: *mut c_void, bytes: usize) -> *mut c_void;
                free(block: *mut c_void);
                posix_memalign(out: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int;
                aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void;
                memalign(alignment: usize, bytes: usize) -> *mut c_void;
                valloc(bytes: usize) -> *mut c_void;
                pvalloc(bytes: usize) -> *mut c_void;
            }
            $crate::define_as! { others:
                mmap(at: *mut c_void, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: isize) -> *mut c_void;
                mmap64(at: *mut c_void, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut c_void;
                pthread_getattr_np(thread: usize, attributes: *mut c_void) -> c_int;
            }
        };
    };
    (unwinder) => {
        const _: () = {
            use ::core::ffi::c_void;

            $crate::define_as! { others:
                _Unwind_Find_FDE(address: *mut c_void, bases: *mut c_void) -> *mut c_void;
                __register_frame(frames: *mut c_void);
            }

            #[used]
            #[unsafe(link_section = ".init_array")]
            static CHECK: extern "C" fn() = $crate::heap::native::others::check_at_start;
        };
        $crate::define_malloc!();
    };
}

/// Says that it cannot be done.
#[cfg(not(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static"))))]
#[macro_export]
macro_rules! define_malloc {
    ($(unwinder)?) => {
        const _: () = {
            #[used]
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            #[cfg_attr(
                not(any(target_vendor = "apple", windows)),
                unsafe(link_section = ".init_array")
            )]
            static EXPLAIN: extern "C" fn() = $crate::heap::native::explain;
        };
    };
}

/// Runs as the program starts, where `malloc` cannot be defined.
#[cfg(not(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static"))))]
pub extern "C" fn explain() {
    if !crate::base::env::is_off() {
        crate::base::warning::warn_once!(
            "track_malloc!() does nothing here: it needs Linux, with glibc linked dynamically"
        );
    }
}
