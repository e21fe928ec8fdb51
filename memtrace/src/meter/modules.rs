//! The program and the libraries that it has loaded, by which a call stack can be named later.

use super::loaded::{self, Loaded};
use memtrace_core::base::fork;
use memtrace_core::base::sync::Lock;

/// Those that have been unloaded are kept up to this many, since their blocks may live on.
const MAX_MODULES: usize = 4096;

static LISTED: Lock<List> = Lock::new(List { loaded: Vec::new(), fork_generation: None });

#[derive(Default)]
struct List {
    /// The oldest first.
    loaded: Vec<Loaded>,
    fork_generation: Option<u32>,
}

/// Adds the modules that are new. It takes the loader's lock, so call it outside the allocator.
pub(super) fn refresh() {
    let generation = fork::generation();
    // A child may have inherited that lock held.
    if *LISTED.lock().fork_generation.get_or_insert(generation) != generation {
        return;
    }
    fork::postponed(|| {
        let (now, list) = (loaded::list(), &mut LISTED.lock().loaded);
        list.retain(|known| !now.contains(known));
        list.extend(now);
        list.drain(..list.len().saturating_sub(MAX_MODULES));
    });
}

/// Shows `read` the modules as of the last [`refresh`], the oldest first.
pub(super) fn with_listed<T>(read: impl FnOnce(&[Loaded]) -> T) -> T {
    read(&LISTED.lock().loaded)
}
