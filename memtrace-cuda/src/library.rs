//! A shared library that stays open for as long as the process lives.

pub(crate) use self::system::{Library, file_of, keep_loaded, loaded_files, loads_so_far};

/// Whether this build can open a library at all.
pub(super) const IS_AVAILABLE: bool = cfg!(all(feature = "driver", target_os = "linux"));

#[cfg(all(feature = "driver", target_os = "linux"))]
#[expect(unsafe_code, reason = "calls the dynamic loader")]
mod system {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::mem::{ManuallyDrop, MaybeUninit, offset_of};
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    use libloading::os::unix;

    pub(crate) struct Library(ManuallyDrop<unix::Library>);

    impl Library {
        /// Loads one of NVIDIA's libraries. The error is the loader's own account.
        pub fn open(name: impl AsRef<OsStr>) -> Result<Self, String> {
            Self::open_with(name.as_ref(), 0)
                .map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())
        }

        /// The library, if something has loaded it.
        pub(crate) fn already_open(name: impl AsRef<OsStr>) -> Option<Self> {
            Self::open_with(name.as_ref(), libc::RTLD_NOLOAD).ok()
        }

        fn open_with(name: &OsStr, flags: c_int) -> Result<Self, libloading::Error> {
            // SAFETY: NVIDIA's initialisers are sound on any thread, and nothing is ever unloaded.
            let library = unsafe { unix::Library::open(Some(name), flags | unix::RTLD_LAZY) };
            library.map(|library| Self(ManuallyDrop::new(library)))
        }

        /// The program, with every library that it was linked to.
        pub(crate) fn program() -> Self {
            Self(ManuallyDrop::new(unix::Library::this()))
        }

        /// # Safety
        ///
        /// `F` is a pointer to a function with the symbol's signature.
        pub(crate) unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
            // SAFETY: the type is the caller's promise, and the library is never closed.
            unsafe { self.0.get::<F>(name) }.ok().map(|function| *function)
        }

        pub(crate) fn has(&self, name: &str) -> bool {
            // SAFETY: the symbol is taken as a bare address.
            unsafe { self.0.get::<*const c_void>(name) }.is_ok()
        }
    }

    /// The file that the code at `address` was loaded from.
    pub(crate) fn file_of(address: *const c_void) -> Option<PathBuf> {
        let mut found = MaybeUninit::uninit();
        // SAFETY: `dladdr` fills `found` unless it returns 0, and names the file with a C string.
        let name = unsafe {
            (libc::dladdr(address, found.as_mut_ptr()) != 0)
                .then(|| CStr::from_ptr(found.assume_init().dli_fname))
        };
        Some(OsStr::from_bytes(name?.to_bytes()).into())
    }

    /// Makes `dlclose` leave the library with the code at `address` in place. If that is the program
    /// itself, the loader finds no such library, and there is nothing to do.
    pub(crate) fn keep_loaded(address: *const c_void) {
        if let Some(file) = file_of(address) {
            let _ = Library::open_with(file.as_os_str(), libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }

    /// The files of the libraries that the process has loaded.
    pub(crate) fn loaded_files() -> Vec<PathBuf> {
        unsafe extern "C" fn each(
            info: *mut libc::dl_phdr_info,
            _: usize,
            files: *mut c_void,
        ) -> c_int {
            // SAFETY: `info` is valid, and its name is null or a C string. `files` is the pointer
            // that was passed below.
            unsafe {
                if !(*info).dlpi_name.is_null() {
                    let name = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
                    (*files.cast::<Vec<PathBuf>>()).push(name.into());
                }
            }
            0
        }

        let mut files: Vec<PathBuf> = Vec::new();
        // SAFETY: the callback has the right signature, and `files` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut files).cast()) };
        files
    }

    /// How many libraries the process has ever loaded.
    pub(crate) fn loads_so_far() -> Option<u64> {
        unsafe extern "C" fn first(
            info: *mut libc::dl_phdr_info,
            size: usize,
            loads: *mut c_void,
        ) -> c_int {
            if size >= offset_of!(libc::dl_phdr_info, dlpi_subs) {
                // SAFETY: `info` is valid for `size` bytes, which cover the field, and `loads` is
                // the pointer that was passed below.
                unsafe { *loads.cast::<Option<u64>>() = Some((*info).dlpi_adds) };
            }
            1
        }

        let mut loads: Option<u64> = None;
        // SAFETY: the callback has the right signature, and `loads` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut loads).cast()) };
        loads
    }
}

#[cfg(not(all(feature = "driver", target_os = "linux")))]
#[expect(unsafe_code, reason = "has the signatures of the real thing")]
#[expect(clippy::unused_self, clippy::unnecessary_wraps, reason = "likewise")]
mod system {
    use std::ffi::{OsStr, c_void};
    use std::path::PathBuf;

    pub(crate) struct Library;

    impl Library {
        pub fn open(_: impl AsRef<OsStr>) -> Result<Self, String> {
            Err("this build of memtrace does not read CUDA".to_owned())
        }

        pub(crate) fn already_open(_: impl AsRef<OsStr>) -> Option<Self> {
            None
        }

        pub(crate) fn program() -> Self {
            Self
        }

        pub(crate) unsafe fn function<F>(&self, _: &str) -> Option<F> {
            None
        }

        pub(crate) fn has(&self, _: &str) -> bool {
            false
        }
    }

    pub(crate) fn file_of(_: *const c_void) -> Option<PathBuf> {
        None
    }

    pub(crate) fn keep_loaded(_: *const c_void) {}

    pub(crate) fn loaded_files() -> Vec<PathBuf> {
        Vec::new()
    }

    pub(crate) fn loads_so_far() -> Option<u64> {
        Some(0)
    }
}
