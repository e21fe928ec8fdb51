//! A simulated CUDA driver: a `libcuda.so.1` that unmodified cudarc code runs on.
//!
//! It keeps the books that a driver keeps (contexts, pools, streams, captures) and runs no kernel.
//! It tests memtrace's logic and not NVIDIA's, so no figure from it is a GPU's. Where the real
//! driver's behaviour is unsettled it takes the stricter reading.
//!
//! `api` holds the exports, `driver`, `memory` and `stream` the model behind them, and `settings`
//! what a test can change. `docs/cuda.md` says how to run a program on it.

#![expect(unsafe_code, reason = "a C library's exports")]

mod api;
mod code;
mod driver;
mod memory;
mod settings;
mod stream;
