//! Pure functions over records. They read no clock and no meter, so a recording gives the same
//! answers as the run itself.

mod alarm;
mod case;
mod chance;
pub(crate) mod checkpoint;
mod culprit;
mod curve;
pub(crate) mod device_time;
mod floor;
mod floors;
#[cfg(test)]
mod generated;
mod growth;
mod histogram;
mod holding;
pub(crate) mod job;
pub(crate) mod latest;
mod leak;
mod mark;
pub(crate) mod memory;
pub(crate) mod names;
pub(crate) mod observation;
pub(crate) mod open;
pub(crate) mod overview;
pub(crate) mod peak;
mod pile;
mod point;
mod reading;
mod release;
mod remains;
mod row;
pub(crate) mod run;
mod series;
mod set_up;
pub(crate) mod shard;
pub(crate) mod sighting;
pub(crate) mod space;
mod standing;
pub(crate) mod timeline;
mod totals;
pub(crate) mod tree;
mod trend;
pub(crate) mod verdict;
