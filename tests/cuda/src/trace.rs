//! Plays the calls of programs that ran on a real GPU into the simulated driver.
//! `traces/README.md` says what ran, and what holds of each trace.

mod format;
mod player;
mod sum;

pub use format::{Call, Line, NAMES, load};
pub use player::play;
pub use sum::{Moment, Scope, Sum};
