//! The driver calls that memtrace makes, each made safe.
//!
//! They go through cudarc's `sys` layer. Its safe layer would initialise the driver, create
//! contexts and consume the program's deferred errors.

#![allow(unsafe_code)]
#![expect(clippy::unused_self, reason = "a `Driver` is the proof that the symbols exist")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use cudarc::driver::sys::{self, CUmemPool_attribute, CUstreamCaptureMode, CUstreamCaptureStatus};

use super::library::Library;

/// An error, as a number: a driver may be newer than cudarc's enum of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(u32);

impl Code {
    pub(crate) const NOT_INITIALIZED: Self = Self(3);
    pub(crate) const DEINITIALIZED: Self = Self(4);
    pub(crate) const STUB_LIBRARY: Self = Self(34);
    pub(crate) const NO_DEVICE: Self = Self(100);
    const NOT_SUPPORTED: Self = Self(801);
    pub(crate) const STREAM_CAPTURE_UNSUPPORTED: Self = Self(900);
    const STREAM_CAPTURE_IMPLICIT: Self = Self(906);
}

/// Turns cudarc's enum into a number before anything can match on it, and hides the number's
/// origin from the optimiser, which would otherwise assume that it is one of the enum's.
fn check(result: sys::CUresult) -> Result<(), Code> {
    match std::hint::black_box(result as u32) {
        0 => Ok(()),
        code => Err(Code(code)),
    }
}

/// Makes a call that answers through one pointer.
fn fetch<T>(mut value: T, call: impl FnOnce(*mut T) -> sys::CUresult) -> Result<T, Code> {
    check(call(&raw mut value)).map(|()| value)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Handle(sys::CUdevice);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Context(sys::CUcontext);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool(sys::CUmemoryPool);

impl Pool {
    pub(crate) fn identity(self) -> usize {
        self.0.addr()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CaptureMode(CUstreamCaptureMode);

impl CaptureMode {
    pub(crate) const RELAXED: Self = Self(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Counter {
    Reserved,
    Used,
    UsedHigh,
}

/// `cuGetErrorName`, with the code as a number. cudarc's binding takes only the codes it knows.
type ErrorName = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;

/// A driver that has every required symbol, and which of the optional ones it has.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "any of the symbols may be missing")]
pub(crate) struct Driver {
    reads_pools: bool,
    resets_pools: bool,
    initialises: bool,
    names_devices: bool,
    sizes_devices: bool,
    error_name: Option<ErrorName>,
}

// Each call below is sound for the same two reasons, and says only what it adds to them: its
// symbol exists, by `new`'s contract or by the flag that guards it, and every pointer that it
// passes is to a live local of the type that the driver writes.
impl Driver {
    /// # Safety
    ///
    /// `library` is the one that cudarc calls, and has every required symbol.
    pub(crate) unsafe fn new(library: Library) -> Self {
        let has = |name| library.symbol(name).is_some();
        Self {
            reads_pools: has(c"cuDeviceGetMemPool") && has(c"cuMemPoolGetAttribute"),
            resets_pools: has(c"cuMemPoolSetAttribute"),
            initialises: has(c"cuInit"),
            names_devices: has(c"cuDeviceGetName"),
            sizes_devices: has(c"cuDeviceTotalMem_v2"),
            error_name: library.symbol(c"cuGetErrorName").map(|address| {
                // SAFETY: this is the function's signature in `cuda.h`, where enums are 32 bits.
                unsafe { std::mem::transmute::<*mut c_void, ErrorName>(address) }
            }),
        }
    }

    /// The driver's name for an error, and its number.
    pub(crate) fn describe(self, Code(code): Code) -> String {
        let mut name = ptr::null();
        // SAFETY: the function takes any number, and writes one pointer.
        let named = self.error_name.is_some_and(|get| unsafe { get(code, &raw mut name) } == 0);
        if !named || name.is_null() {
            return format!("CUDA error {code}");
        }
        // SAFETY: the driver gave a static string that ends in NUL.
        format!("{} ({code})", unsafe { CStr::from_ptr(name) }.to_string_lossy())
    }

    /// Only for an explicit listing of devices: it breaks CUDA in children forked later.
    pub(crate) fn initialise(self) -> Result<(), Code> {
        // SAFETY: the flag guards the symbol, and the driver requires the argument to be 0.
        if self.initialises { check(unsafe { sys::cuInit(0) }) } else { Ok(()) }
    }

    pub(crate) fn devices(self) -> Result<Vec<Handle>, Code> {
        // SAFETY: a required symbol, which before `cuInit` merely fails.
        let count = fetch(0, |count| unsafe { sys::cuDeviceGetCount(count) })?;
        // SAFETY: a required symbol, given an ordinal below the count.
        let get = |ordinal| fetch(0, |device| unsafe { sys::cuDeviceGet(device, ordinal) });
        (0..count).map(|ordinal| get(ordinal).map(Handle)).collect()
    }

    pub(crate) fn name(self, device: Handle) -> Option<String> {
        let mut name = [0_u8; 256];
        let (start, length) = (name.as_mut_ptr().cast(), name.len() as c_int);
        // SAFETY: the flag guards the symbol, and the driver writes at most `length` bytes.
        let result =
            self.names_devices.then(|| unsafe { sys::cuDeviceGetName(start, length, device.0) });
        check(result?).ok()?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    pub(crate) fn total_bytes(self, device: Handle) -> Option<u64> {
        // SAFETY: the flag guards the symbol, which needs no context.
        let total = || fetch(0, |total| unsafe { sys::cuDeviceTotalMem_v2(total, device.0) });
        Some(self.sizes_devices.then(total)?.ok()? as u64)
    }

    pub(crate) fn has_pools(self, device: Handle) -> bool {
        let pools = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
        // SAFETY: a required symbol, given a device that the driver listed.
        let answer = fetch(0, |value| unsafe { sys::cuDeviceGetAttribute(value, pools, device.0) });
        self.reads_pools && answer.is_ok_and(|supported| supported != 0)
    }

    pub(crate) fn can_reset_peaks(self) -> bool {
        self.resets_pools
    }

    pub(crate) fn is_active(self, device: Handle) -> Result<bool, Code> {
        let mut flags = 0;
        // SAFETY: a required symbol, given a device that the driver listed.
        fetch(0, |active| unsafe {
            sys::cuDevicePrimaryCtxGetState(device.0, &raw mut flags, active)
        })
        .map(|active| active != 0)
    }

    pub(crate) fn retain(self, device: Handle) -> Result<Context, Code> {
        // SAFETY: a required symbol, given a device that the driver listed.
        fetch(ptr::null_mut(), |context| unsafe {
            sys::cuDevicePrimaryCtxRetain(context, device.0)
        })
        .map(Context)
    }

    pub(crate) fn release(self, device: Handle) {
        // SAFETY: a required symbol; `Visit` releases once for each retain, never the program's.
        let _ = check(unsafe { sys::cuDevicePrimaryCtxRelease_v2(device.0) });
    }

    /// Only to compare with others: the context may be a dead one.
    pub(crate) fn current_context(self) -> Result<Option<Context>, Code> {
        // SAFETY: a required symbol, with no precondition.
        let context = fetch(ptr::null_mut(), |context| unsafe { sys::cuCtxGetCurrent(context) })?;
        Ok((!context.is_null()).then_some(Context(context)))
    }

    pub(crate) fn push(self, context: Context) -> Result<(), Code> {
        // SAFETY: a required symbol; `Visit` pushes only contexts that it has retained.
        check(unsafe { sys::cuCtxPushCurrent_v2(context.0) })
    }

    pub(crate) fn pop(self) {
        // SAFETY: a required symbol; `Visit` pops only what it pushed.
        let _ = fetch(ptr::null_mut(), |context| unsafe { sys::cuCtxPopCurrent_v2(context) });
    }

    pub(crate) fn exchange_capture_mode(self, mode: CaptureMode) -> Result<CaptureMode, Code> {
        // SAFETY: a required symbol, which writes back one of the enum's three modes.
        fetch(mode.0, |mode| unsafe { sys::cuThreadExchangeStreamCaptureMode(mode) })
            .map(CaptureMode)
    }

    /// Whether a blocking stream, or this thread's own, is capturing a graph. A capture on a
    /// non-blocking stream cannot be seen without its handle.
    pub(crate) fn sees_capture(self) -> Result<bool, Code> {
        const LEGACY: usize = 1;
        const PER_THREAD: usize = 2;
        let is_capturing = |stream| {
            let stream = ptr::without_provenance_mut(stream);
            let ask = |status: *mut u32| {
                // SAFETY: a required symbol, given a handle that `cuda.h` defines. The status is a
                // 32-bit enum, taken as a number.
                unsafe { sys::cuStreamIsCapturing(stream, status.cast::<CUstreamCaptureStatus>()) }
            };
            match fetch(0, ask) {
                Err(Code::STREAM_CAPTURE_IMPLICIT) => Ok(true),
                status => status.map(|status| status != 0),
            }
        };
        Ok(is_capturing(LEGACY)? || is_capturing(PER_THREAD)?)
    }

    pub(crate) fn synchronize(self) -> Result<(), Code> {
        // SAFETY: a required symbol, with no argument.
        check(unsafe { sys::cuCtxSynchronize() })
    }

    pub(crate) fn free_and_total(self) -> Result<(u64, u64), Code> {
        let mut total = 0;
        // SAFETY: a required symbol, which without a context merely fails.
        let free = fetch(0, |free| unsafe { sys::cuMemGetInfo_v2(free, &raw mut total) })?;
        Ok((free as u64, total as u64))
    }

    pub(crate) fn pool(self, device: Handle) -> Result<Pool, Code> {
        if !self.reads_pools {
            return Err(Code::NOT_SUPPORTED);
        }
        // SAFETY: the flag guards the symbol.
        fetch(ptr::null_mut(), |pool| unsafe { sys::cuDeviceGetMemPool(pool, device.0) }).map(Pool)
    }

    pub(crate) fn counter(self, pool: Pool, counter: Counter) -> Result<u64, Code> {
        let attribute = match counter {
            Counter::Reserved => CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
            Counter::Used => CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
            Counter::UsedHigh => CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH,
        };
        // SAFETY: there is a `Pool` only if the symbol exists, and these attributes are all `u64`.
        fetch(0_u64, |value| unsafe { sys::cuMemPoolGetAttribute(pool.0, attribute, value.cast()) })
    }

    /// Writing 0, the only value allowed, lowers the mark to what is in use.
    pub(crate) fn reset_used_high(self, pool: Pool) -> Result<(), Code> {
        if !self.resets_pools {
            return Err(Code::NOT_SUPPORTED);
        }
        let mark = CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH;
        // SAFETY: the flag guards the symbol, and the attribute is a `u64`.
        fetch(0_u64, |zero| unsafe { sys::cuMemPoolSetAttribute(pool.0, mark, zero.cast()) })
            .map(drop)
    }
}
