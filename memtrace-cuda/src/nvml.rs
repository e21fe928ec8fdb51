//! This process's share of a card, which only NVML knows.

#![expect(unsafe_code, reason = "calls NVML")]

use std::ffi::{CString, c_char};
use std::sync::OnceLock;

use super::library::Library;
use super::search;
use super::types::Handle;
use memtrace_core::base::sync::cached;

const INSUFFICIENT_SIZE: i32 = 7;
const NOT_AVAILABLE: u64 = u64::MAX;

/// `nvmlProcessInfo_v2_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Tenant {
    pid: u32,
    used_bytes: u64,
    instance_ids: [u32; 2],
}

#[derive(Debug)]
struct Nvml {
    by_uuid: unsafe extern "C" fn(*const c_char, &mut Handle) -> i32,
    tenants: unsafe extern "C" fn(Handle, &mut u32, *mut Tenant) -> i32,
}

impl Nvml {
    fn open() -> Option<Self> {
        let library = Library::open(search::nvml()?).ok()?;
        // SAFETY: these are the signatures in `nvml.h`, and initialising has no precondition.
        unsafe {
            let initialise: unsafe extern "C" fn() -> i32 = library.function("nvmlInit_v2")?;
            let nvml = Self {
                by_uuid: library.function("nvmlDeviceGetHandleByUUID")?,
                // `_v3` tells no more, and its entries are longer on drivers 535.43 to 535.86.
                tenants: library.function("nvmlDeviceGetComputeRunningProcesses_v2")?,
            };
            (initialise() == 0).then_some(nvml)
        }
    }
}

/// The processes on one card.
#[derive(Debug)]
pub struct Tenants {
    nvml: &'static Nvml,
    card: Handle,
}

impl Tenants {
    /// By UUID, since NVML's numbers are not CUDA's ordinals.
    pub fn of(uuid: [u8; 16]) -> Option<Self> {
        static NVML: OnceLock<Option<Nvml>> = OnceLock::new();
        let nvml = cached(&NVML, Nvml::open).as_ref()?;
        let hex = format!("{:032x}", u128::from_be_bytes(uuid));
        let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        // The driver gives a MIG instance's UUID as it does a card's, and NVML tells them apart.
        ["GPU", "MIG"].into_iter().find_map(|kind| {
            let name = CString::new(format!("{kind}-{}", groups.join("-"))).ok()?;
            let mut card = Handle::NULL;
            // SAFETY: the name is a C string.
            let is_found = unsafe { (nvml.by_uuid)(name.as_ptr(), &mut card) } == 0;
            is_found.then_some(Self { nvml, card })
        })
    }

    /// `None` if this process is not listed, as in a container with pids of its own.
    pub fn our_bytes(&self) -> Option<u64> {
        // The second try has room for those that the first counted, and for newcomers.
        let mut room = 16;
        for _ in 0..2 {
            let (mut tenants, mut count) = (vec![Tenant::default(); room as usize], room);
            // SAFETY: NVML writes no more entries than `count` says that there is room for.
            match unsafe { (self.nvml.tenants)(self.card, &mut count, tenants.as_mut_ptr()) } {
                0 => tenants.truncate(count as usize),
                INSUFFICIENT_SIZE => {
                    room = room.saturating_add(count);
                    continue;
                }
                _ => break,
            }
            let pid = std::process::id();
            let ours = tenants.iter().find(|tenant| tenant.pid == pid)?;
            return Some(ours.used_bytes).filter(|&bytes| bytes != NOT_AVAILABLE);
        }
        None
    }
}
