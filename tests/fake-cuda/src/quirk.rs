//! Ways to break one of memtrace's assumptions, so that its check can be seen to fail.

use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

macro_rules! quirks {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// A way to behave that memtrace assumes no driver does.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Quirk {
            $($(#[$doc])* $variant,)*
        }

        impl FromStr for Quirk {
            type Err = String;

            fn from_str(name: &str) -> Result<Self, String> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(format!("the quirks are {}", [$($name),*].join(", "))),
                }
            }
        }
    };
}

quirks! {
    /// Any call initialises the driver.
    InitsItself = "inits-itself",
    /// Asking for a primary context's state creates it.
    StateCreatesContext = "state-creates-context",
    /// A pop leaves the context current.
    PopKeepsContext = "pop-keeps-context",
    /// A pool counts what it has reserved as used.
    UsedIsReserved = "used-is-reserved",
    /// A high mark follows the current value down.
    MarkForgets = "mark-forgets",
    /// A reset leaves a high mark at 0.
    ResetToZero = "reset-to-zero",
    /// A pool's use stands still from when work is queued until the next sync.
    UsedLags = "used-lags",
    /// A sync does not wait for queued work.
    SyncReturnsEarly = "sync-returns-early",
    /// A sync hands no pool memory back.
    SyncKeepsReserve = "sync-keeps-reserve",
    /// The card's free memory ignores plain allocations.
    CardMissesAllocations = "card-misses-allocations",
    /// Relaxed mode does not help the thread that captures.
    RelaxedRefusedHere = "relaxed-refused-here",
    /// Relaxed mode does not help the other threads.
    RelaxedRefusedElsewhere = "relaxed-refused-elsewhere",
    /// The legacy stream does not tell of any capture.
    LegacyBlind = "legacy-blind",
    /// The legacy stream does not tell of a capture on a per-thread stream.
    LegacyBlindToPerThread = "legacy-blind-to-per-thread",
    /// Asking the legacy stream ruins the capture that it tells of.
    LegacyRuinsCapture = "legacy-ruins-capture",
    /// A sync or a context event that ruins a capture reports success.
    SyncRuinsSilently = "sync-ruins-silently",
    /// A pool's memory goes with the device's primary context.
    TeardownFreesPool = "teardown-frees-pool",
    /// A pool's high marks go with the device's primary context.
    TeardownClearsMarks = "teardown-clears-marks",
    /// A plain block outlives its context.
    TeardownKeepsPlain = "teardown-keeps-plain",
    /// A context has the id of the last one with its handle.
    ContextIdRepeats = "context-id-repeats",
    /// Subscribing initialises the driver.
    SubscribeInitialises = "subscribe-initialises",
    /// Plain and pitched allocations, and their frees, are not heard.
    CallbacksMissPlain = "callbacks-miss-plain",
    /// Pool allocations and their frees are not heard.
    CallbacksMissPool = "callbacks-miss-pool",
    /// Virtual memory is not heard.
    CallbacksMissVirtual = "callbacks-miss-virtual",
    /// Managed allocations are not heard.
    CallbacksMissManaged = "callbacks-miss-managed",
    /// A capture's beginning and end are not heard.
    CallbacksMissCaptures = "callbacks-miss-captures",
    /// A context's end is not heard.
    CallbacksMissContextEnd = "callbacks-miss-context-end",
    /// Callbacks run on a thread other than the caller's.
    CallbacksElsewhere = "callbacks-elsewhere",
    /// A context event is reached at once.
    ContextEventReturnsEarly = "context-event-returns-early",
    /// A context event does not wait for non-blocking streams.
    ContextEventMissesNonBlocking = "context-event-misses-non-blocking",
    /// Finding an event reached makes the pools hand back their cache.
    ContextEventReleasesCache = "context-event-releases-cache",
    /// The legacy stream does not wait for the other blocking streams.
    LegacyWaitsForItself = "legacy-waits-for-itself",
    /// A wait for the legacy stream ruins a capture on a non-blocking stream.
    LegacyWaitRuinsCapture = "legacy-wait-ruins-capture",
    /// The time between any two events is 0.
    ElapsedTimeWrong = "elapsed-time-wrong",
    /// The graph memory attributes are all 0.
    GraphMemoryHidden = "graph-memory-hidden",
    /// An allocation in a capture takes pool memory at once, and for good.
    CaptureAllocatesAtOnce = "capture-allocates-at-once",
    /// A capture outlives its stream.
    DestroyKeepsCapture = "destroy-keeps-capture",
    /// The card gets virtual memory back when its handle is released, though it is still mapped.
    ReleaseFreesMapped = "release-frees-mapped",
    /// NVML's figure for this process never changes.
    NvmlMissesAllocations = "nvml-misses-allocations",
}

/// The quirks in force, a bit each. They need no lock, since callbacks are made without one.
static IN_FORCE: AtomicU64 = AtomicU64::new(0);

impl Quirk {
    pub fn turn_on(self) {
        IN_FORCE.fetch_or(1 << self as u32, Ordering::Relaxed);
    }

    pub fn is_on(self) -> bool {
        IN_FORCE.load(Ordering::Relaxed) & (1 << self as u32) != 0
    }
}
