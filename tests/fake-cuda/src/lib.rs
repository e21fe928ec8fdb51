//! A simulated CUDA driver: a `libcuda.so.1` that unmodified cudarc code runs on.
//!
//! It keeps the books that a driver keeps (contexts, memory, streams, captures) and runs no kernel.
//! It tests memtrace's logic and not NVIDIA's, so no figure from it is a GPU's. Where the real
//! driver's behaviour is unsettled it takes the stricter reading.
//!
//! `api` holds the exports, `driver` and `books` the model behind them, and `settings` what a test
//! can change. `companions/` holds two more libraries, CUPTI and NVML, which forward to this one.
//! `docs/maintainers/stand-in.md` says how to run a program on them.

#![expect(unsafe_code, reason = "a C library's exports")]

mod api;
mod books;
mod callbacks;
mod code;
mod driver;
mod handle;
mod identity;
mod quirk;
mod settings;
mod thread;
