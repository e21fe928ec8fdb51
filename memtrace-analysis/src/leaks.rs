//! From memory that rises to verdicts. `docs/leaks.md` explains the rules to users.
//!
//! A *rise* is found in one owner's history (`owner`), in those of many small owners together
//! (`pool`), in a total that has no owners (`total`), in one of the resident set's `parts`, or in what
//! a `cache` has reserved. Each of them asks `trend` whether a series keeps rising.
//!
//! Rises that are one leak then make one [`verdict`] (`group`), and the [`alarm`] says
//! when one is clear enough to warn of.

pub mod alarm;
mod cache;
mod chance;
mod culprit;
mod curve;
mod group;
mod growth;
mod limits;
mod owner;
mod parts;
mod pool;
mod rise;
mod rounds;
mod total;
mod trend;
pub mod verdict;
mod work;

pub(crate) use self::group::judge;
pub(crate) use self::limits::MIN_CALLS;
