//! The calls into libtorch for a CUDA device. shim/cuda.cpp has those that read its allocator.

#![allow(unsafe_code)]

use std::ffi::CStr;

use tch::{Cuda, TchError};

/// One device's books, in bytes.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Statistics {
    pub(crate) allocated: u64,
    pub(crate) reserved: u64,
    pub(crate) peak: u64,
}

#[repr(C)]
struct Message([u8; 256]);

// SAFETY: these are the shim's signatures. Its functions take any device, write only within what
// they are lent, and let no exception out.
unsafe extern "C" {
    safe fn memtrace_tch_read(device: i8, read: &mut Statistics, error: &mut Message) -> bool;
    safe fn memtrace_tch_reset_peak(device: i8, error: &mut Message) -> bool;
}

pub(crate) fn read(device: i8) -> Result<Statistics, TchError> {
    let mut statistics = Statistics::default();
    checked(device, |error| memtrace_tch_read(device, &mut statistics, error))?;
    Ok(statistics)
}

pub(crate) fn reset_peak(device: i8) -> Result<(), TchError> {
    checked(device, |error| memtrace_tch_reset_peak(device, error))
}

/// Waits for the device, and says whether it did. tch's own call would panic on a failed device.
pub(crate) fn synchronize(device: i8) -> Result<bool, TchError> {
    if !Cuda::is_available() {
        return Ok(false);
    }
    // SAFETY: torch-sys catches what libtorch throws, and keeps the message for this thread.
    let error = unsafe {
        torch_sys::cuda::atc_synchronize(device.into());
        torch_sys::get_and_reset_last_err()
    };
    if error.is_null() {
        return Ok(true);
    }
    // SAFETY: the message is a C string from `strdup`, which is now ours to read and then free.
    unsafe {
        let cause = CStr::from_ptr(error).to_string_lossy().into_owned();
        libc::free(error.cast());
        Err(TchError::Torch(cause))
    }
}

fn checked(device: i8, call: impl FnOnce(&mut Message) -> bool) -> Result<(), TchError> {
    let mut error = Message([0; 256]);
    if call(&mut error) {
        return Ok(());
    }
    let cause = CStr::from_bytes_until_nul(&error.0).unwrap_or_default().to_string_lossy();
    Err(TchError::Torch(format!("cannot reach libtorch's allocator for cuda:{device}: {cause}")))
}
