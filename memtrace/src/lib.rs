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
/// It goes on any function with a body, except a `const fn`. An unknown, repeated or ill-typed option
/// is a compile error, and so is `fast` with one that needs a system or driver call.
///
/// # Fields
///
/// A field is a `tracing::Value`, or text through `%` (`Display`) or `?` (`Debug`), and may use the
/// function's arguments. It is borrowed and copied at entry, and only for a call that reports, so it
/// should have no side effect. The event's own names are refused: `scope`, `path`, `elapsed_ns`,
/// `outcome`, `calls`, `rank`, `device`, `synced`, `message`, and any that starts with `vram_`, `heap_`,
/// `rss_`, `process_` or `memtrace_`.
///
/// # `every`
///
/// The 50th, 100th and so on report, with their own time and deltas. The other calls, and the scopes
/// inside them, neither wait nor report. Each path has one count, which all threads share, so a name that
/// is new on every call never reports.
///
/// # Budgets
///
/// A call that passes a limit emits a warning with the target `memtrace::budget`, even where the scope's
/// own event is off, and the program goes on. The limits are those of [`Budget`]: `heap`, `vram`,
/// `vram_own`, `rss`, `rss_peak` and `time`. A size is in `B`, `KiB` to `TiB`, or `kB` to `TB`. A time is
/// in `ns`, `us`, `µs`, `ms`, `s`, `min` or `h`. `vram`, `rss` and `rss_peak` also take a percentage.
///
/// # Async code
///
/// The scope of an `async fn` lasts from its first poll until it finishes or is dropped, and counts only
/// while it is polled. Its time includes the waits. Its parent is the scope that is current at its
/// first poll. One that is dropped half way reports `outcome = cancelled`.
///
/// If a plain `fn` ends in `async { ... }`, alone, in `Box::pin` as `#[async_trait]` writes it, or with
/// `.boxed()` or `.boxed_local()`, the scope is that future. The statements before it are outside.
///
/// # Methods
///
/// Where methods of several types have one name and one parent, the summary gives each its type, as in
/// `step/Mlp::forward`. The event says `forward` for all of them.
///
/// # What annotating changes
///
/// Signatures, return values, drop order, `Send`, `#[track_caller]` and the compiler's warnings stay as
/// they were. These do change:
///
/// - The scope of a plain `fn` ends before its by-value arguments are dropped, so a tensor that it
///   consumes is still in use at its exit. In edition 2021, so are the temporaries of its last expression.
/// - The future of an `async fn` grows by a few words and a second copy of its arguments.
/// - A closure that an `async fn` returns as `impl Fn(...)` needs its parameters' types written out.
/// - In an `async fn`, a parameter that is a pattern has a made-up name in rustdoc, and a field sees
///   the names inside it as references.
/// - Lints that judge a whole `async` body, such as clippy's `unused_async`, fall silent.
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
///
/// The name is any `AsRef<str>`. It is cut to 256 bytes, and is not evaluated while the scope is off.
///
/// Bind a guard to a name, since `let _ = ...` drops it at once. Guards may be dropped in any order. To go
/// from one phase to the next, drop the old guard first, or the new scope opens inside it.
///
/// A block or a guard that stayed open while a task waits would count whatever else the thread runs. So an
/// `.await` in a plain block is a compile error. One under a guard, or from a macro such as `join!`, only
/// stops the future being `Send`, which a single-threaded executor does not mind.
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
