//! Pure functions from records to answers. They read no clock and no meter, so a recording gives the
//! same answers as the run itself.
//!
//! - [`counts`] adds reports up. That is all that happens on the program's threads.
//! - [`latest`] keeps the records of which only the last counts, and finds the peaks in them.
//! - [`leaks`] judges the memory that rises.
//! - [`overview`] is what those come to, as values, and [`text`] words them.
//!
//! Programs use it through the `memtrace` crate. Only what that re-exports is public API.
#![forbid(unsafe_code)]

mod analysis;
pub mod counts;
mod families;
pub mod importance;
pub mod latest;
pub mod leaks;
pub mod names;
pub mod observation;
pub mod overview;
pub mod peak;
pub mod per_space;
mod refused;
mod scopes;
pub mod stats;
pub mod text;

pub use analysis::{Analysis, overview_of};
