//! The program being measured, which knows nothing of the simulation.
//!
//! [`Gpu`] uses CUDA as a cudarc program does, in MiB and with `Drop`. The modules make single
//! driver calls, in bytes, and give each call's own code.

pub mod context;
pub mod event;
mod gpu;
pub mod graph;
pub mod memory;
pub mod stream;
pub mod virtual_memory;

pub use gpu::{Gpu, Plain, current_context, holds_after_fork};
