//! NVML.

use std::ffi::CString;
use std::{process, ptr};

use cuda_tests::client::{context, memory};
use cuda_tests::library::Answer;
use cuda_tests::{StandIn, call, driver};
use test_support::{GIB, MIB};

/// An `nvmlProcessInfo_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Process {
    pid: u32,
    bytes: u64,
    mig_instances: [u32; 2],
}

fn init() -> Answer {
    // SAFETY: the function has no parameters.
    unsafe { call!(nvmlInit_v2()) }
}

fn by_bus_id(device: u32) -> Answer<usize> {
    let (mut id, mut handle) = ([0_u8; 16], 0);
    // SAFETY: these are the functions' parameters.
    unsafe {
        call!(cuDeviceGetPCIBusId(&raw mut id, 16, device))?;
        call!(nvmlDeviceGetHandleByPciBusId_v2(&raw const id, &raw mut handle))?;
    }
    Ok(handle)
}

fn by_uuid(device: u32) -> Answer<usize> {
    let (mut uuid, mut handle) = ([0_u8; 16], 0);
    // SAFETY: these are the function's parameters.
    unsafe { call!(cuDeviceGetUuid_v2(&raw mut uuid, device)) }?;
    let mut text = format!("GPU-{:032x}", u128::from_be_bytes(uuid));
    for place in [12, 17, 22, 27] {
        text.insert(place, '-');
    }
    let text = CString::new(text).unwrap();
    // SAFETY: these are the function's parameters.
    unsafe { call!(nvmlDeviceGetHandleByUUID(text.as_ptr(), &raw mut handle)) }?;
    Ok(handle)
}

/// The bytes of each process, and whether it has our pid.
fn processes(device: u32) -> Vec<(u64, bool)> {
    let (handle, mut count, mut list) = (by_uuid(device).unwrap(), 4_u32, [Process::default(); 4]);
    // SAFETY: these are the function's parameters, and the list has room for `count`.
    unsafe {
        call!(nvmlDeviceGetComputeRunningProcesses_v3(handle, &raw mut count, &raw mut list))
    }
    .unwrap();
    list[..count as usize].iter().map(|it| (it.bytes, it.pid == process::id())).collect()
}

#[test]
fn a_device_is_found_by_the_drivers_names_for_it_while_nvml_is_initialised() {
    StandIn::new("devices=2").with_nvml().run(|| {
        context::init().unwrap();
        assert_eq!(by_uuid(0), Err(1));
        init().unwrap();
        assert_eq!([0, 1].map(by_uuid), [0, 1].map(by_bus_id));
        assert_ne!(by_uuid(0).unwrap(), by_uuid(1).unwrap());
        // SAFETY: these are the functions' parameters.
        unsafe {
            assert_eq!(call!(nvmlDeviceGetHandleByUUID(c"GPU-0".as_ptr(), &mut 0_usize)), Err(6));
            call!(nvmlShutdown()).unwrap();
        }
        assert_eq!(by_uuid(0), Err(1));
    });
    StandIn::new("devices=0").with_nvml().run(|| assert_eq!(init(), Err(9)));
}

#[test]
fn a_card_lists_its_tenant_and_this_process_once_it_has_a_context_there() {
    StandIn::new("devices=2,tenant.1=3GiB").with_nvml().run(|| {
        init().unwrap();
        context::init().unwrap();
        assert_eq!(processes(1), [(3 * GIB, false)]);
        context::open_primary(1).unwrap();
        memory::alloc(100 * MIB).unwrap();
        assert_eq!(processes(0), []);
        assert_eq!(processes(1), [(3 * GIB, false), (400 * MIB, true)]);
        driver::set("container");
        assert_eq!(processes(1), [(3 * GIB, false), (400 * MIB, false)]);
        driver::set("quirk=nvml-misses-allocations");
        assert_eq!(processes(1)[1].0, 300 * MIB);
    });
}

#[test]
fn a_list_that_is_too_short_is_refused_with_the_length_needed() {
    StandIn::new("tenant=1GiB").with_nvml().run(|| {
        init().unwrap();
        context::open_primary(0).unwrap();
        let (handle, mut count, list) = (by_uuid(0).unwrap(), 0_u32, ptr::null_mut::<Process>());
        // SAFETY: these are the function's parameters, and a list without room may be null.
        let answer =
            unsafe { call!(nvmlDeviceGetComputeRunningProcesses_v3(handle, &raw mut count, list)) };
        assert_eq!((answer, count), (Err(7), 2));
    });
}
