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
//! | Count worker threads toward a scope | [`carry`], [`ScopeHandle`] |
//! | Add a device that the CUDA driver cannot see into | [`Probe`] |
//! | Look at memory outside any scope | [`Snapshot`], [`Monitor`], [`log_gpu_memory`] |
//! | Describe the job | [`devices`], [`ModelSize`], [`rank()`] |
//!
//! A figure is exact, a lower bound or an estimate that says so, or absent. Absent is never 0.
//!
//! The `cuda` feature, on by default, reads NVIDIA devices on Linux. It needs no GPU and no CUDA
//! toolkit.

mod analysis;
mod base;
mod context;
mod cuda;
mod helpers;
mod init;
pub mod layer;
mod meter;
mod model;
mod publish;
mod render;
mod scope;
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
/// | `budget(heap = "64 MiB", vram = "80%", rss = "2 GiB", time = "50 ms")` | Warns of a call that passes a limit. |
/// | `crate = path` | Where memtrace is, if it is renamed or re-exported. |
///
/// A sync function's scope ends before its by-value arguments are dropped, so a tensor that it
/// consumes is still in use at its exit.
pub use memtrace_macros::track_resources;

pub use crate::base::env::Waiting;
pub use crate::base::rank::{is_rank0, rank, set_rank};
pub use crate::helpers::{
    DeviceInfo, DeviceSnapshot, ModelSize, Monitor, Snapshot, SnapshotDiff, devices, log_gpu_memory,
};
pub use crate::init::{Builder, InitGuard, builder, init};
pub use crate::meter::device::{Probe, ProbeError, Reading, register_probe};
pub use crate::meter::heap::Allocator;
pub use crate::model::budget::{Budget, BudgetError};
pub use crate::model::error::InvalidArgument;
pub use crate::model::report::{
    DeviceReport, FieldValue, Fields, Outcome, Report, VramSource, WaitedFor,
};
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

/// What the macros and the command-line tool need. Both are pinned to this exact version, and
/// nothing here is public API.
#[doc(hidden)]
pub mod __private {
    pub use memtrace_macros::resource_scope;
    pub use tracing::Level;

    pub use crate::base::env::wants_color;
    pub use crate::meter::system::memory_limit;
    pub use crate::model::spec::{Spec, Waiting};
    pub use crate::scope::{Entry, Prepared, Scoped, Site, no_scope, note_entry};

    pub mod cuda {
        pub use crate::cuda::api::*;
        pub use crate::cuda::listener::{Silence, pool_bytes, status};
        pub use crate::cuda::loader::load;
        pub use crate::cuda::nvml::Tenants;
        pub use crate::cuda::types::*;
    }

    pub mod analysis {
        pub use crate::analysis::checkpoint::reading::{Assembly, Checkpoint};
        pub use crate::analysis::job::{Fullest, fullest, resources_in};
        pub use crate::analysis::memory::Memory;
        pub use crate::analysis::names::Names;
        pub use crate::analysis::observation::{
            Crest, Observation, at_entry, at_exit, end_ns, levels_in, of_holdings,
        };
        pub use crate::analysis::open::OpenCalls;
        pub use crate::analysis::run::{Analysis, Run};
        pub use crate::analysis::space::{PerSpace, Space};
    }

    pub mod timeline {
        pub use crate::analysis::timeline::buckets::{Calls, Point};
        pub use crate::analysis::timeline::drawing::{Detail, Timeline};
        pub use crate::analysis::timeline::past::{Basis, Line, Name, Ownership, Past, Snapshot};
        pub use crate::analysis::timeline::spikes::{Mark, Spikes};
    }

    pub mod render {
        pub use crate::render::columns::{
            Cell, Column, DEVICE_TIME_LEGEND, FIRST_TO_GIVE_WAY, Medium, columns,
        };
        pub use crate::render::owners::size_and_share;
        pub use crate::render::run::describe_process;
        pub use crate::render::verdict::{time_left, verdicts};
        pub use crate::render::words::{
            at_least, counted, resource_name, scope_name, source_of, space_name,
        };
    }

    pub mod recording {
        pub use crate::model::record::*;
    }

    pub mod units {
        pub use crate::base::units::{Bytes, Nanos, Printable, SignedBytes};
    }

    /// A value of any type, for a branch that is never taken and only tells inference the type.
    pub fn never<T>() -> T {
        unreachable!("the macros call this only under `if false`")
    }
}

/// Settings for a property test that draws the same `cases` on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
