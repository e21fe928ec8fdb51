//! The listener's ledger from end to end: real programs' calls, failed allocations, and a model.

#![cfg(target_os = "linux")]

mod out_of_memory;
mod races;
mod support;
mod traces;
