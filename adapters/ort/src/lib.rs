//! [memtrace] for [ort]: what ONNX Runtime's arenas have in use and reserved, in every scope.
//!
//! An arena grows to fit the largest run, and gives nothing back. From outside that looks like a
//! leak, so this crate registers a [`memtrace::Probe`] that asks the arena. It needs ONNX Runtime
//! 1.23 or later.
//!
//! ```no_run
//! use ort::session::Session;
//!
//! let environment = ort::init().build()?;
//! let session = Session::builder(&environment)?.commit_from_file("model.onnx")?;
//! memtrace_ort::track_cpu_arena(&session)?;
//! # Ok::<(), ort::Error>(())
//! ```
//!
//! - One probe adds up all the sessions that are tracked on a device. It keeps none of them alive,
//!   so a session that is dropped leaves the figures, even if one of its outputs is kept.
//! - What is in use and what is reserved are exact. ONNX Runtime's peak cannot be reset, so a
//!   scope's is exact where it takes a lone arena higher than ever before. Any other is sampled, and
//!   labelled a lower bound.
//! - Weights count where ONNX Runtime puts them in the arena. Inputs made from Rust's own buffers
//!   are on the heap.

mod arena;
mod probe;

pub use probe::{track_cpu_arena, track_cuda_arena};
