//! Runs tests on the simulated CUDA driver in `tests/fake-cuda`. Linux only.
//!
//! [`StandIn`] puts a scenario or any command on the driver. Inside a scenario, [`client`] is the
//! program that uses CUDA, and [`driver`] changes the simulation and reads its counters.
//! [`trace`] plays a real program's calls in its place, and [`cupti`] is a subscriber for tests.

#![cfg(target_os = "linux")]
#![expect(clippy::missing_panics_doc, reason = "a test's helpers fail by panicking")]

pub mod client;
pub mod cupti;
pub mod driver;
pub mod library;
mod stand_in;
pub mod trace;

pub use stand_in::{StandIn, simulated};
