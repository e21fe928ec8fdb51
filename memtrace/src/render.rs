//! Reports, overviews and runs as text for people.

pub(crate) mod columns;
mod ending;
mod line;
mod memory;
mod owners;
mod peak;
mod refusal;
pub(crate) mod run;
mod table;
mod verdict;
pub(crate) mod words;

pub(crate) use refusal::out_of_memory;
