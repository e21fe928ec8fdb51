//! Pure functions over records. They read no clock and no meter, so a recording gives the same
//! answers as the run itself.

pub(crate) mod alarm;
pub(crate) mod growth;
pub(crate) mod histogram;
pub(crate) mod leak;
pub(crate) mod overview;
pub(crate) mod row;
pub(crate) mod series;
pub(crate) mod shard;
pub(crate) mod totals;
pub(crate) mod tree;
