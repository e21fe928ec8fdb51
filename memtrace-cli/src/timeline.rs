//! Memory, its owners and scopes over time, in bounded memory.

mod buckets;
mod division;
mod drawing;
mod lanes;
mod owners;
mod past;
mod spikes;
mod thinned;
mod track;

pub use self::buckets::{Calls, Point};
pub use self::drawing::{Detail, Timeline};
pub use self::past::{Line, Name, Ownership, Past, Snapshot};
pub use self::spikes::{Mark, Spikes};
