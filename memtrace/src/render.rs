//! Reports, overviews and runs as text for people.

pub(crate) mod columns;
mod ending;
mod line;
mod memory;
pub(crate) mod owners;
mod peak;
mod refusal;
pub(crate) mod run;
mod table;
pub(crate) mod verdict;
pub(crate) mod words;

pub(crate) use refusal::out_of_memory;
