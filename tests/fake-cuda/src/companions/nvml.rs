//! A simulated `libnvidia-ml.so.1`: each card's processes, over the simulated driver.

#![expect(unsafe_code, reason = "a C library's exports")]

mod forward;

use std::ffi::{c_char, c_void};

const DRIVER_NOT_LOADED: i32 = 9;

forward::forward! {
    or DRIVER_NOT_LOADED;
    fn nvmlInit_v2();
    fn nvmlShutdown();
    fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, device: *mut usize);
    fn nvmlDeviceGetHandleByPciBusId_v2(id: *const c_char, device: *mut usize);
    fn nvmlDeviceGetComputeRunningProcesses_v2(device: usize, count: *mut u32, list: *mut c_void);
    fn nvmlDeviceGetComputeRunningProcesses_v3(device: usize, count: *mut u32, list: *mut c_void);
}
