//! Memory, its owners and scopes over time, in bounded memory.

pub(crate) mod buckets;
mod division;
pub(crate) mod drawing;
mod estimate;
mod lanes;
mod owners;
pub(crate) mod past;
pub(crate) mod spikes;
mod thinned;
mod track;
