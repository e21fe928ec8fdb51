//! Seeded runs, healthy and leaking, whose reports go through the real analysis.
//!
//! A [`plan`] draws what a program does, the [`program`] does it, and a [`process`] stands in for
//! the meters, with the sampler's noise. [`rates`] counts the verdicts.

mod plan;
mod process;
mod program;
mod random;
mod rates;
