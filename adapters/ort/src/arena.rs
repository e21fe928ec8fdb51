//! A session's arena, through ONNX Runtime's C API: ort does not wrap its statistics.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr;

use ort::memory::MemoryInfo;
use ort::session::SharedSessionInner;
use ort::sys::{OrtAllocator, OrtKeyValuePairs, OrtMemoryInfo};
use ort::{AsPointer, Error, Result, api};

/// An arena's books, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub(crate) in_use: u64,
    pub(crate) reserved: u64,
    /// The most that has ever been in use.
    pub(crate) most: Option<u64>,
}

/// Equal for two handles on one arena, for as long as either lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ArenaId(*const OrtMemoryInfo);

/// A handle that keeps an arena, and all that it has reserved, alive.
#[derive(Debug)]
pub(crate) struct Arena(*mut OrtAllocator);

impl Arena {
    pub(crate) fn of(session: &SharedSessionInner, device: &MemoryInfo<'_>) -> Result<Self> {
        let mut allocator = ptr::null_mut();
        // SAFETY: the session and the description are borrowed for the call, which only looks an
        // allocator up and so may overlap a run. The status is its own.
        unsafe {
            let status = (api().CreateAllocator)(session.ptr(), device.ptr(), &raw mut allocator);
            Error::result_from_status(status)?;
        }
        Ok(Self(allocator))
    }

    /// Each handle is new, but the description that it points to is part of the arena.
    pub(crate) fn id(&self) -> Result<ArenaId> {
        let mut description = ptr::null();
        // SAFETY: the handle is live, and the status is the call's own.
        unsafe {
            Error::result_from_status((api().AllocatorGetInfo)(self.0, &raw mut description))
        }?;
        Ok(ArenaId(description))
    }

    pub(crate) fn usage(&self) -> Result<Usage> {
        let mut pairs = ptr::null_mut();
        // SAFETY: the handle is live, the arena locks its books, and the status is the call's own.
        unsafe { Error::result_from_status((api().AllocatorGetStats)(self.0, &raw mut pairs)) }?;
        let statistics = Statistics(pairs);
        match (statistics.bytes(c"InUse"), statistics.bytes(c"TotalAllocated")) {
            (Some(in_use), Some(reserved)) => {
                Ok(Usage { in_use, reserved, most: statistics.bytes(c"MaxInUse") })
            }
            _ => Err(Error::new(
                "the session's allocator keeps no statistics; on the CPU, turn its arena on with \
                 `ep::CPU::default().with_arena_allocator(true)`",
            )),
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: the handle came from `CreateAllocator`, and is released only here.
        unsafe { (api().ReleaseAllocator)(self.0) }
    }
}

/// Figures by name, as text.
struct Statistics(*mut OrtKeyValuePairs);

impl Statistics {
    fn bytes(&self, key: &CStr) -> Option<u64> {
        // SAFETY: the pairs are live, and the key is a C string.
        let value = unsafe { (api().GetKeyValue)(self.0, key.as_ptr()) };
        // SAFETY: a value that is not null is a C string that lives as long as the pairs do.
        let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) })?;
        value.to_str().ok()?.parse().ok()
    }
}

impl Drop for Statistics {
    fn drop(&mut self) {
        // SAFETY: the pairs came from `AllocatorGetStats`, and are released only here.
        unsafe { (api().ReleaseKeyValuePairs)(self.0) }
    }
}
