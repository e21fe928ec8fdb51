//! Which scope has mapped which file.

use crate::base::guard::Bookkeeping;
use crate::base::sync::Lock;
use crate::context::hash::{ByNumber, by_number};
use crate::context::path::Holder;

/// By the file's inode, which is all that `fstat` and `/proc` agree on in an overlay file system.
static SCOPES: Lock<ByNumber<&'static Holder>> = Lock::new(by_number());

/// Notes that this thread is mapping the file with this descriptor.
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
#[expect(unsafe_code, reason = "the descriptor is the program's, and may not be open")]
pub(super) fn note(descriptor: std::ffi::c_int) {
    const MAX_FILES: usize = 4096;

    let mut status = std::mem::MaybeUninit::uninit();
    // SAFETY: `status` is valid for the write, and is read only if that succeeded.
    let inode = unsafe {
        (libc::fstat64(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init().st_ino)
    };
    let bookkeeping = Bookkeeping::begin();
    let (scope, mut scopes) = (crate::context::witness(&bookkeeping).holder, SCOPES.lock());
    match inode {
        Some(inode) if scope.path().is_empty() => _ = scopes.remove(&inode),
        Some(inode) if scopes.len() < MAX_FILES && scopes.try_reserve(1).is_ok() => {
            scopes.insert(inode, scope);
        }
        _ => {}
    }
}

/// The path of the scope that last mapped the file with this inode.
pub fn scope_of(inode: u64) -> Option<&'static str> {
    let _bookkeeping = Bookkeeping::begin();
    SCOPES.lock().get(&inode).map(|holder| holder.path())
}
