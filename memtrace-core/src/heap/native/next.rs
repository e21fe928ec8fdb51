//! The definitions that ours stand in front of: the C library's, or a preloaded allocator's.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The next definition of a function of type `F`.
#[derive(Debug)]
pub(super) struct Next<F> {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    ///
    /// `F` is the type of a pointer to the function with this name.
    pub(super) const unsafe fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()), signature: PhantomData }
    }

    /// The function, if it has been looked up.
    #[inline]
    pub(super) fn known(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: by the contract of `new`, an address that is not null is an `F`.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    /// `None` if there is none, and for a call that `dlsym` itself makes.
    #[inline]
    pub(super) fn get(&self) -> Option<F> {
        self.known().or_else(|| self.look_up())
    }

    #[cold]
    #[inline(never)]
    fn look_up(&self) -> Option<F> {
        thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });

        if !IS_LOOKING.replace(true) {
            // SAFETY: the name ends in a nul.
            self.address
                .store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
            IS_LOOKING.set(false);
        }
        self.known()
    }
}

type Block = *mut c_void;

macro_rules! functions {
    ($($name:ident = $symbol:literal: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        $(
            pub(super) static $name: Next<unsafe extern "C" fn($($argument),*) $(-> $result)?> =
                // SAFETY: the signature is that of the C library's header.
                unsafe { Next::new($symbol) };
        )*

        /// Looks all of them up while the process starts. Later, a thread might wait for the loader's
        /// lock while the loader waits for the thread.
        pub(super) fn look_up_all() {
            $($name.get();)*
        }
    };
}

functions! {
    MALLOC = c"malloc": fn(usize) -> Block;
    FREE = c"free": fn(Block);
    USABLE_SIZE = c"malloc_usable_size": fn(Block) -> usize;
    CALLOC = c"calloc": fn(usize, usize) -> Block;
    REALLOC = c"realloc": fn(Block, usize) -> Block;
    POSIX_MEMALIGN = c"posix_memalign": fn(*mut Block, usize, usize) -> c_int;
    ALIGNED_ALLOC = c"aligned_alloc": fn(usize, usize) -> Block;
    MEMALIGN = c"memalign": fn(usize, usize) -> Block;
    VALLOC = c"valloc": fn(usize) -> Block;
    MMAP = c"mmap64": fn(Block, usize, c_int, c_int, c_int, i64) -> Block;
    GETATTR = c"pthread_getattr_np": fn(usize, Block) -> c_int;
}
