//! The driver calls that the listener hears, decoded from CUPTI's ids and arguments.

#![expect(unsafe_code, reason = "reads the arguments of the program's driver calls")]

use std::ffi::c_void;

use crate::types::Handle;

/// Declares each call's id, and that of its twin whose null stream is the per-thread one.
macro_rules! ids {
    ($($(#[$doc:meta])* $group:ident { $($name:ident = $id:literal $(| $twin:literal)?,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        enum Function { $($($name,)*)* }

        $($(#[$doc])* pub(super) const $group: &[u32] = &[$($id, $($twin,)?)*];)*

        /// The function with this id, and what a null stream means to it.
        #[inline]
        fn function(id: u32) -> Option<(Function, Handle)> {
            match id {
                $($(
                    $id => Some((Function::$name, Handle::LEGACY_STREAM)),
                    $($twin => Some((Function::$name, Handle::PER_THREAD_STREAM)),)?
                )*)*
                _ => None,
            }
        }
    };
}

// The ids are those of `cupti_driver_cbid.h`, which never change.
ids! {
    /// Without any one of these the sum would be partial. CUPTI 11.8 has them all.
    ESSENTIAL {
        MemAlloc = 243,
        MemAllocPitch = 244,
        MemFree = 245,
        MemAllocManaged = 371,
        MemAllocAsync = 598 | 599,
        MemFreeAsync = 600 | 601,
        MemAllocFromPoolAsync = 611 | 612,
        MemPoolCreate = 607,
        MemCreate = 549,
        MemRelease = 550,
        MemMap = 551,
        MemUnmap = 552,
        MemRetainAllocationHandle = 565,
        DeviceGraphMemTrim = 640,
        StreamBeginCapture = 539 | 540,
        StreamEndCapture = 497 | 498,
        StreamDestroy = 326,
    }
    /// Newer than some libraries, or needed only to tell devices apart.
    OPTIONAL {
        MemExport = 554,
        MemImport = 555,
        GreenCtxCreate = 743,
        GreenCtxDestroy = 744,
        CtxFromGreenCtx = 753,
        GreenCtxStreamCreate = 758,
        StreamCreate = 124,
        StreamCreateWithPriority = 367,
        DeviceGetDefaultMemPool = 606,
        MemPoolDestroy = 608,
        MemGetDefaultMemPool = 801,
        MemGetMemPool = 802,
    }
    /// From CUDA 12.3.
    CAPTURE_TO_GRAPH {
        StreamBeginCaptureToGraph = 720 | 721,
    }
    /// From CUDA 13.3.
    RECAPTURE {
        StreamBeginRecaptureToGraph = 846 | 847,
    }
    /// Too frequent to hear in a program that captures no graph.
    FOR_CAPTURES {
        EventRecord = 119 | 441,
        EventRecordWithFlags = 587 | 588,
        StreamWaitEvent = 295 | 436,
    }
}

/// The functions that begin a capture and are newer than some libraries, with their ids.
pub(super) const NEWER_CAPTURES: [(&str, &[u32]); 2] = [
    ("cuStreamBeginCaptureToGraph", CAPTURE_TO_GRAPH),
    ("cuStreamBeginRecaptureToGraph", RECAPTURE),
];

/// Where memory lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Location {
    Device(usize),
    /// Wherever it was last used.
    Managed,
    Host,
    /// It may or may not be on a device.
    Unknown,
}

/// What a new block comes from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Supply {
    Plain,
    Managed,
    /// A null `pool` is the current one of the stream's device.
    Pool {
        pool: Handle,
        stream: Handle,
    },
}

/// What a call gives is 0 or null, unless it has succeeded.
#[derive(Clone, Copy, Debug)]
pub(super) enum Call {
    Allocate { address: u64, bytes: u64, supply: Supply },
    Free { address: u64 },
    Create { handle: u64, bytes: u64, location: Location },
    Retain { handle: u64, address: u64 },
    Release { handle: u64 },
    Export { handle: u64 },
    Import { handle: u64 },
    Map { address: u64, bytes: u64, handle: u64 },
    Unmap { address: u64, bytes: u64 },
    GivePool { pool: Handle, location: Location },
    DestroyPool { pool: Handle },
    TrimGraphs { ordinal: usize },
    CreateGreen { green: Handle, ordinal: usize },
    ConvertGreen { green: Handle, context: Handle },
    DestroyGreen { green: Handle },
    CreateStream { stream: Handle },
    CreateGreenStream { stream: Handle, green: Handle },
    DestroyStream { stream: Handle },
    BeginCapture { stream: Handle },
    EndCapture { stream: Handle },
    RecordEvent { event: Handle, stream: Handle },
    AwaitEvent { event: Handle, stream: Handle },
}

impl Call {
    /// # Safety
    ///
    /// `arguments` are those of a call with this id that is under way, and has `succeeded` or not.
    #[inline]
    pub(super) unsafe fn decode(
        id: u32,
        arguments: *const c_void,
        succeeded: bool,
    ) -> Option<Self> {
        use Function as F;
        let (function, null_stream) = function(id)?;
        // SAFETY: by `generated_cuda_meta.h`, each index below is that of an argument of the type
        // that is read, and every argument before it is a word long.
        let place = |index| unsafe { arguments.cast::<usize>().add(index) };
        // SAFETY: as above.
        let word = |index| unsafe { place(index).read() };
        // SAFETY: as above.
        let int = |index| unsafe { place(index).cast::<u32>().read() };
        // SAFETY: as above, and a call that has succeeded has written a word through the pointer.
        let written = |index| unsafe { **place(index).cast::<*const usize>() };
        // SAFETY: as above, and the program passes null or a struct that starts like this one.
        let properties = |index| unsafe { (*place(index).cast::<*const Properties>()).as_ref() };
        // SAFETY: likewise.
        let site = |index| unsafe { (*place(index).cast::<*const RawLocation>()).as_ref() };

        let given = |index| if succeeded { written(index) } else { 0 };
        let number = |index| word(index) as u64;
        let stream = |index| if word(index) == 0 { null_stream } else { Handle(word(index)) };
        let allocate = |bytes, supply| Self::Allocate { address: given(0) as u64, bytes, supply };
        let give_pool = |location| Self::GivePool { pool: Handle(given(0)), location };
        Some(match function {
            F::MemAlloc => allocate(number(1), Supply::Plain),
            F::MemAllocPitch => {
                let row = given(1).max(word(2)) as u64;
                allocate(row.saturating_mul(number(3)), Supply::Plain)
            }
            F::MemAllocManaged => allocate(number(1), Supply::Managed),
            F::MemAllocAsync => {
                allocate(number(1), Supply::Pool { pool: Handle::NULL, stream: stream(2) })
            }
            F::MemAllocFromPoolAsync => {
                allocate(number(1), Supply::Pool { pool: Handle(word(2)), stream: stream(3) })
            }
            F::MemFree | F::MemFreeAsync => Self::Free { address: number(0) },
            F::MemCreate => {
                let location = properties(2)?.location();
                Self::Create { handle: given(0) as u64, bytes: number(1), location }
            }
            F::MemRetainAllocationHandle => {
                Self::Retain { handle: given(0) as u64, address: number(1) }
            }
            F::MemRelease => Self::Release { handle: number(0) },
            F::MemExport => Self::Export { handle: number(1) },
            F::MemImport => Self::Import { handle: given(0) as u64 },
            F::GreenCtxCreate => {
                Self::CreateGreen { green: Handle(given(0)), ordinal: int(2) as usize }
            }
            F::CtxFromGreenCtx => {
                Self::ConvertGreen { green: Handle(word(1)), context: Handle(given(0)) }
            }
            F::GreenCtxDestroy => Self::DestroyGreen { green: Handle(word(0)) },
            F::GreenCtxStreamCreate => {
                Self::CreateGreenStream { stream: Handle(given(0)), green: Handle(word(1)) }
            }
            F::MemMap => Self::Map { address: number(0), bytes: number(1), handle: number(3) },
            F::MemUnmap => Self::Unmap { address: number(0), bytes: number(1) },
            F::MemPoolCreate => give_pool(properties(1)?.location()),
            F::DeviceGetDefaultMemPool => give_pool(Location::Device(int(1) as usize)),
            F::MemGetDefaultMemPool | F::MemGetMemPool => give_pool(site(1)?.holding(int(2))),
            F::MemPoolDestroy => Self::DestroyPool { pool: Handle(word(0)) },
            F::DeviceGraphMemTrim => Self::TrimGraphs { ordinal: int(0) as usize },
            F::StreamCreate | F::StreamCreateWithPriority => {
                Self::CreateStream { stream: Handle(given(0)) }
            }
            F::StreamDestroy => Self::DestroyStream { stream: stream(0) },
            F::StreamBeginCapture
            | F::StreamBeginCaptureToGraph
            | F::StreamBeginRecaptureToGraph => Self::BeginCapture { stream: stream(0) },
            F::StreamEndCapture => Self::EndCapture { stream: stream(0) },
            F::EventRecord | F::EventRecordWithFlags => {
                Self::RecordEvent { event: Handle(word(0)), stream: stream(1) }
            }
            F::StreamWaitEvent => Self::AwaitEvent { event: Handle(word(1)), stream: stream(0) },
        })
    }
}

/// How `CUmemAllocationProp` and `CUmemPoolProps` both start, with their enums as integers.
#[repr(C)]
struct Properties {
    allocation_type: u32,
    handle_types: u32,
    location: RawLocation,
}

impl Properties {
    fn location(&self) -> Location {
        self.location.holding(self.allocation_type)
    }
}

/// `CUmemLocation`.
#[repr(C)]
struct RawLocation {
    kind: u32,
    id: u32,
}

impl RawLocation {
    fn holding(&self, allocation_type: u32) -> Location {
        const MANAGED: u32 = 2;
        const DEVICE: u32 = 1;
        const HOST: u32 = 2;
        const HOST_NODE: u32 = 3;
        const THREADS_HOST_NODE: u32 = 4;
        const LOCALITY_DOMAIN: u32 = 6;
        match (allocation_type, self.kind) {
            (MANAGED, _) => Location::Managed,
            (_, DEVICE) => Location::Device(self.id as usize),
            // Its id is two bytes: the device, and the domain within it.
            (_, LOCALITY_DOMAIN) => Location::Device(self.id.to_ne_bytes()[0].into()),
            (_, HOST | HOST_NODE | THREADS_HOST_NODE) => Location::Host,
            _ => Location::Unknown,
        }
    }
}
