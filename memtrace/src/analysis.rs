//! Pure functions over records. They read no clock and no meter, so a recording gives the same
//! answers as the run itself.

mod alarm;
pub(crate) mod checkpoint;
pub(crate) mod device_time;
mod growth;
mod histogram;
pub(crate) mod job;
pub(crate) mod latest;
mod leak;
mod mark;
pub(crate) mod memory;
pub(crate) mod observation;
pub(crate) mod open;
pub(crate) mod overview;
pub(crate) mod peak;
mod point;
mod row;
pub(crate) mod run;
mod series;
pub(crate) mod shard;
pub(crate) mod sighting;
pub(crate) mod space;
pub(crate) mod timeline;
mod totals;
pub(crate) mod tree;
