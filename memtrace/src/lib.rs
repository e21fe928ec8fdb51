//! What each step of a program costs in GPU memory, host memory and time.
//!
//! Put [`#[track_resources]`](track_resources) on a function, or [`resource_scope!`] around a
//! block, and each call is reported as a [`tracing`] event.
//!
//! ```
//! use memtrace::{resource_scope, track_resources};
//!
//! #[global_allocator] // optional: without it, heap figures are absent
//! static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
//!
//! #[track_resources]
//! fn train_step(batch: &[f32]) -> f32 {
//!     let hidden = resource_scope!("forward", { batch.repeat(1024) });
//!     let _scope = resource_scope!("backward");
//!     hidden.iter().sum()
//! }
//!
//! fn main() {
//!     let _memtrace = memtrace::init(); // prints each call, and a summary at the end
//!     train_step(&[0.5; 256]);
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Print, record, and find who holds the peak or leaks | [`init()`]; [`builder()`] in code, or with your own subscriber |
//! | Profile a model that you did not write | [`layer::Spans`] |
//! | Get one call's figures as a value | [`measure`], [`Report`] |
//! | Hold a test to a limit | [`Budget`] |
//! | Give owners to the memory of C and C++ | [`track_malloc!`] |
//! | Count worker threads toward a scope | [`carry`], [`ScopeHandle`] |
//! | Give owners to memory that you hand out yourself, such as a KV cache | [`Space`] |
//! | Add a device that the CUDA driver cannot see into | [`Probe`] |
//! | Look at memory outside any scope | [`Snapshot`], [`Monitor`], [`log_gpu_memory`] |
//! | Describe the job | [`devices`], [`ModelSize`], [`rank()`] |
//!
//! A figure is exact, a lower bound or an estimate that says so, or absent. Absent is never 0.
//!
//! The `cuda` feature, on by default, reads NVIDIA devices on Linux. It needs no GPU and no CUDA
//! toolkit.

mod helpers;
mod init;
pub mod layer;
mod meter;
mod publish;
mod scope;
mod spec;
pub mod summary;

/// Reports each call of a function: sync or async, free or a method.
///
/// ```
/// #[memtrace::track_resources(fields(epoch), every = 50, budget(vram = "80%"))]
/// fn train_step(epoch: u32) {}
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "..."` | The scope's name, by default the function's. |
/// | `level = "debug"` | The event's level, by default `info`. |
/// | `fields(epoch, lr = cfg.lr, %path, ?shape)` | More fields for the event, taken at entry. |
/// | `every = 50` | Reports one call in 50, with peaks that cover all 50. |
/// | `device = expr` | Reads and waits for this CUDA ordinal alone. |
/// | `sync = false` | Does not wait for the device. Async code does not by default. |
/// | `sync = deferred` | Does not wait, and reports the device's time later, as `memtrace::device_time`. |
/// | `fast` | Time and the scope's own heap and VRAM only: no system call and no driver call. |
/// | `retains` | The scope is meant to keep what it allocates, so that gets no `RISING`, `LEAK` or `KEPT`. |
/// | `budget(heap = "64 MiB", vram = "80%", rss = "2 GiB", time = "50 ms")` | Warns of a call that passes a limit. |
/// | `crate = path` | Where memtrace is, if it is renamed or re-exported. |
///
/// A sync function's scope ends before its by-value arguments are dropped, so a tensor that it
/// consumes is still in use at its exit.
pub use memtrace_macros::track_resources;

pub use memtrace_core::base::env::Waiting;
pub use memtrace_core::base::rank::{is_rank0, rank, set_rank};
pub use memtrace_core::heap::Allocator;
pub use memtrace_format::budget::{Budget, BudgetError};
pub use memtrace_format::report::{
    DeviceReport, FieldValue, Fields, Outcome, Report, VramSource, WaitedFor,
};

pub use crate::helpers::{
    DeviceInfo, DeviceSnapshot, InvalidArgument, ModelSize, Monitor, Snapshot, SnapshotDiff,
    devices, log_gpu_memory,
};
pub use crate::init::{Builder, InitGuard, builder, init};
pub use crate::meter::device::{Probe, ProbeError, Reading, register_probe};
pub use crate::meter::space::Space;
pub use crate::scope::{HandleGuard, ScopeGuard, ScopeHandle, carry, carry_each, measure};

/// Reports a block, the rest of the enclosing block, or a future.
///
/// ```
/// use memtrace::resource_scope;
///
/// # async fn example(layer: usize) -> Result<(), std::num::ParseIntError> {
/// // A block. `?`, `return` and `break` reach the code around it.
/// let count: u32 = resource_scope!("parse", { "42".parse()? });
///
/// // A future, measured poll by poll.
/// resource_scope!("fetch", async { /* ... */ }).await;
///
/// // A guard, which ends the scope when it is dropped. A name may be made at run time.
/// let _scope = resource_scope!(format!("layer{layer}"), level = "debug", fields(count));
/// # Ok(())
/// # }
/// ```
///
/// The options are those of [`#[track_resources]`](track_resources), except `name` and `crate`.
#[macro_export]
macro_rules! resource_scope {
    ($($arguments:tt)*) => {
        $crate::__private::resource_scope! { $crate; $($arguments)* }
    };
}

/// Makes the blocks of C and C++ part of the heap, each with an owner.
///
/// ```standalone_crate
/// memtrace::track_malloc!();
///
/// unsafe extern "C" {
///     safe fn malloc(bytes: usize) -> *mut std::ffi::c_void;
/// }
///
/// fn main() {
///     let (_, report) = memtrace::measure("native", || std::hint::black_box(malloc(1 << 20)));
///     # #[cfg(all(target_os = "linux", target_env = "gnu"))]
///     assert_eq!(report.heap_delta_bytes, Some(1 << 20));
/// }
/// ```
///
/// Write it once, in the binary. It defines `malloc` and its kin, which every library then calls, C++'s
/// `new` too, and passes each call on to the allocator that would have had it. Peaks, leaks, budgets,
/// call stacks and refusals then cover those blocks. With an [`Allocator`] as well, the peak says how
/// much is native.
///
/// A block under 32 KiB counts with its padding. A library that brings an allocator of its own is not
/// heard, nor is `new` under a preloaded allocator that defines it. Their memory shows among the parts
/// of RSS.
///
/// It needs Linux with glibc linked dynamically. Elsewhere, and in a `cdylib`, it does nothing and says
/// so once. It cannot be linked beside another definition of `malloc`.
#[macro_export]
macro_rules! track_malloc {
    () => {
        $crate::__private::define_malloc!(unwinder);
    };
}

#[doc(hidden)]
pub use crate::meter::loaded::copies_of_memtrace;

/// What the macros expand to. They are pinned to this exact version, and nothing here is public API.
#[doc(hidden)]
pub mod __private {
    pub use memtrace_core::define_malloc;
    pub use memtrace_macros::resource_scope;
    pub use tracing::Level;

    pub use crate::scope::{Entry, Prepared, Scoped, Site, no_scope, note_entry};
    pub use crate::spec::{Spec, Waiting};

    /// A value of any type, for a branch that is never taken and only tells inference the type.
    pub fn never<T>() -> T {
        unreachable!("the macros call this only under `if false`")
    }
}
