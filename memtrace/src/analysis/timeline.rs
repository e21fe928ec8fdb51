//! Memory and scopes over time, in bounded memory.

pub(crate) mod buckets;
pub(crate) mod drawing;
pub(crate) mod past;
pub(crate) mod spikes;
mod thinned;
