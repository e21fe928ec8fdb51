//! What a run's records add up to, written into its recording to stand in for those that are gone.
//!
//! The recorder analyses its own records as a reader does. A reader that has missed some takes the
//! recorder's state from a checkpoint, and the two go on from the same place.

pub(crate) mod reading;
pub(crate) mod text;
pub(crate) mod writing;

#[cfg(test)]
mod tests;
