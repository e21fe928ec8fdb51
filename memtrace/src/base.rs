//! What every other module stands on. None of it knows of scopes.

pub(crate) mod clock;
pub(crate) mod descriptor;
pub(crate) mod env;
pub(crate) mod fork;
pub(crate) mod guard;
pub(crate) mod last_words;
pub(crate) mod pipe;
pub(crate) mod rank;
pub(crate) mod shutdown;
pub(crate) mod stderr;
pub(crate) mod sync;
pub(crate) mod sys;
pub(crate) mod thread;
pub(crate) mod units;
pub(crate) mod warning;
