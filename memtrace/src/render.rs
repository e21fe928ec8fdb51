//! Reports, overviews and runs as text for people.

pub(crate) mod columns;
mod ending;
mod line;
mod memory;
pub(crate) mod run;
mod table;
mod verdict;
pub(crate) mod words;
