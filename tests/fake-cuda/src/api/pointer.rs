//! The caller's pointers.

use crate::code::{self, Result};

/// A C pointer to an argument. Only a caller in C can make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn read(self) -> Option<T> {
        // SAFETY: the caller passed null or a pointer to a `T`.
        unsafe { self.0.as_ref() }.copied()
    }
}

/// A C pointer that a result is written through. Only a caller in C can make one. It is a raw
/// pointer because a callback reads through a copy of it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Fails for a null pointer. A call that changes the books checks this first.
    pub fn check(&self) -> Result {
        code::require(!self.0.is_null())
    }
}

pub fn put<T: Copy>(out: Out<T>, value: T) -> Result {
    out.check()?;
    // SAFETY: the caller passed a pointer to a `T`, and it is not null.
    unsafe { out.0.write(value) };
    Ok(())
}

/// Writes as much of `text` as fits, and a NUL.
///
/// # Safety
///
/// There must be room for `capacity` bytes at `to`.
pub unsafe fn put_text(to: *mut u8, capacity: i32, text: String) -> Result {
    code::require(!to.is_null() && capacity > 0)?;
    let mut text = text.into_bytes();
    text.truncate(capacity as usize - 1);
    text.push(0);
    // SAFETY: `text` is no longer than `capacity`.
    unsafe { to.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
    Ok(())
}
