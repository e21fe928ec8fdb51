//! What the stand-in for NVML forwards to. The results are NVML's codes.

use std::ffi::{CStr, c_char};
use std::process;

use super::entry::companion_call;
use super::pointer::{Out, put};
use crate::code::{Code, Result};
use crate::driver::Driver;
use crate::handle::Handle;
use crate::identity;
use crate::quirk::Quirk;

const UNINITIALIZED: Code = 1;
const INVALID_ARGUMENT: Code = 2;
const NOT_FOUND: Code = 6;
const INSUFFICIENT_SIZE: Code = 7;
const DRIVER_NOT_LOADED: Code = 9;

/// A device's handle is this plus its ordinal.
const FIRST_DEVICE: Handle = 0xd000;
/// Both are above any pid that Linux gives.
const TENANT_PID: u32 = 5_000_001;
const PID_OUTSIDE_CONTAINER: u32 = 5_000_002;

/// An `nvmlProcessInfo_v2_t`.
#[repr(C)]
struct Process {
    pid: u32,
    bytes: u64,
    mig_instances: [u32; 2],
}

fn call(name: &str, body: impl FnOnce(&mut Driver) -> Result) -> Code {
    companion_call(name, UNINITIALIZED, |driver| {
        if driver.nvml_users > 0 { body(driver) } else { Err(UNINITIALIZED) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn fake_nvmlInit_v2() -> Code {
    companion_call("nvmlInit_v2", DRIVER_NOT_LOADED, |driver| {
        if !driver.settings.has_gpu() {
            return Err(DRIVER_NOT_LOADED);
        }
        driver.nvml_users += 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn fake_nvmlShutdown() -> Code {
    call("nvmlShutdown", |driver| {
        driver.nvml_users -= 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fake_nvmlDeviceGetHandleByUUID(
    uuid: *const c_char,
    handle: Out<Handle>,
) -> Code {
    call("nvmlDeviceGetHandleByUUID", |driver| {
        // SAFETY: the caller passes null or a C string.
        let uuid = unsafe { text(uuid) }?;
        let cards = &driver.settings.cards;
        find(driver, handle, |device| uuid == identity::uuid_text(device, cards[device].mig))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fake_nvmlDeviceGetHandleByPciBusId_v2(
    id: *const c_char,
    handle: Out<Handle>,
) -> Code {
    call("nvmlDeviceGetHandleByPciBusId_v2", |driver| {
        // SAFETY: the caller passes null or a C string.
        let id = unsafe { text(id) }?.to_uppercase();
        // The driver writes the domain with four digits, and NVML with eight.
        let id = id.trim_start_matches('0');
        find(driver, handle, |device| id == identity::bus_id(device).trim_start_matches('0'))
    })
}

/// # Safety
///
/// `pointer` must be null or a C string.
unsafe fn text(pointer: *const c_char) -> Result<String> {
    if pointer.is_null() {
        return Err(INVALID_ARGUMENT);
    }
    // SAFETY: it is not null.
    Ok(unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

fn find(driver: &Driver, handle: Out<Handle>, is_wanted: impl Fn(usize) -> bool) -> Result {
    let device = (0..driver.settings.devices).find(|&device| is_wanted(device)).ok_or(NOT_FOUND)?;
    put(handle, FIRST_DEVICE + device).or(Err(INVALID_ARGUMENT))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fake_nvmlDeviceGetComputeRunningProcesses_v2(
    handle: Handle,
    count: Option<&mut u32>,
    list: *mut Process,
) -> Code {
    call("nvmlDeviceGetComputeRunningProcesses_v2", |driver| {
        // SAFETY: the caller has room for `count` entries at `list`.
        unsafe { write_list(driver, handle, count, list, |process| process) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fake_nvmlDeviceGetComputeRunningProcesses_v3(
    handle: Handle,
    count: Option<&mut u32>,
    list: *mut Process,
) -> Code {
    /// With the process's protected memory.
    #[repr(C)]
    struct LongEntry(Process, u64);
    // SAFETY: the caller has room for `count` entries of this driver's length at `list`.
    call("nvmlDeviceGetComputeRunningProcesses_v3", |driver| unsafe {
        if driver.settings.nvml_long_entries {
            write_list(driver, handle, count, list.cast(), |process| LongEntry(process, 0))
        } else {
            write_list(driver, handle, count, list, |process| process)
        }
    })
}

/// # Safety
///
/// There must be room for `count` entries at `list`.
unsafe fn write_list<T>(
    driver: &Driver,
    handle: Handle,
    count: Option<&mut u32>,
    list: *mut T,
    entry: fn(Process) -> T,
) -> Result {
    let device = handle.wrapping_sub(FIRST_DEVICE);
    let count = count.filter(|_| device < driver.settings.devices).ok_or(INVALID_ARGUMENT)?;
    let entries: Vec<_> = processes(driver, device).into_iter().map(entry).collect();
    let room = std::mem::replace(count, entries.len() as u32);
    match entries.len() {
        0 => return Ok(()),
        needed if needed > room as usize => return Err(INSUFFICIENT_SIZE),
        _ if list.is_null() => return Err(INVALID_ARGUMENT),
        _ => {}
    }
    // SAFETY: the caller has room for `room` entries at `list`, and these are no more.
    unsafe { list.copy_from_nonoverlapping(entries.as_ptr(), entries.len()) };
    Ok(())
}

/// The tenant, if it holds anything, and this process, if it has a context on the device.
fn processes(driver: &Driver, device: usize) -> Vec<Process> {
    let process = |pid, bytes| Process { pid, bytes, mig_instances: [u32::MAX; 2] };
    let tenant = driver.settings.cards[device].tenant;
    let pid = if driver.settings.container { PID_OUTSIDE_CONTAINER } else { process::id() };
    let misses = Quirk::NvmlMissesAllocations.is_on();
    let held = if misses { driver.held_by_contexts(device) } else { driver.held(device) };
    let theirs = (tenant > 0).then(|| process(TENANT_PID, tenant));
    let ours = (driver.contexts.count_on(device) > 0).then(|| process(pid, held));
    theirs.into_iter().chain(ours).collect()
}
