//! The one way round `tracing`: a recorder hears of every scope's opening and closing, whatever the
//! log level and `every`, so that it can say where a killed process was.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use tracing::Dispatch;

use crate::model::record::{Closing, Opening};

pub(crate) trait Listener: Send + Sync {
    /// Called before the scope's body runs.
    fn opened(&self, opening: &Opening);
    /// Called after the scope's event, if it has one.
    fn closed(&self, closing: &Closing);
}

/// Finds the listener among a subscriber's layers.
pub(crate) type Finder = fn(&Dispatch) -> Option<Arc<dyn Listener>>;

static FINDER: OnceLock<Finder> = OnceLock::new();
static INSTALLED: AtomicUsize = AtomicUsize::new(0);

/// Makes scopes look for a listener, for as long as it lives.
#[derive(Debug)]
pub(crate) struct Installed(());

impl Installed {
    pub(crate) fn new(finder: Finder) -> Self {
        FINDER.get_or_init(|| finder);
        INSTALLED.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        INSTALLED.fetch_sub(1, Ordering::Relaxed);
    }
}

#[inline]
pub(crate) fn is_installed() -> bool {
    INSTALLED.load(Ordering::Relaxed) > 0
}

/// The listener in this thread's subscriber.
#[inline]
pub(crate) fn listener() -> Option<Arc<dyn Listener>> {
    tracing::dispatcher::get_default(FINDER.get().filter(|_| is_installed())?)
}
