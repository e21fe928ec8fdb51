//! The cases, compiled as edition 2024.

mod cases;

const EDITION: u16 = 2024;
