//! The cases, compiled as edition 2021.

extern crate monitor as memtrace;

// Formatted with the package that holds them, in its style.
#[rustfmt::skip]
#[path = "../../tests/cases/mod.rs"]
mod cases;

const EDITION: u16 = 2021;
