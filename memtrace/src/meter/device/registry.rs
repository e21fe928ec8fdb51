//! The probes that the program has registered.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::history::History;
use super::probe::Probe;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;

#[derive(Clone)]
pub(super) struct Registered {
    pub(super) history: &'static History,
    pub(super) probe: Arc<dyn Probe + Send + Sync>,
}

static PROBES: Lock<Vec<Registered>> = Lock::new(Vec::new());
static ANY_PROBE: AtomicBool = AtomicBool::new(false);

/// Adds a device to every scope that opens from now on. See [`Probe`].
///
/// It takes the place of an earlier probe with the same name. One named `cuda:0` takes the place
/// of what the driver says about that device, except for the whole card's figures.
pub fn register_probe(probe: impl Probe + Send + Sync + 'static) {
    let _unmetered = Unmetered::begin();
    let history = History::named(probe.name());
    let registered = Registered { history, probe: Arc::new(probe) };
    // Bound, so that the old probe is dropped after the lock.
    let _replaced = {
        let mut probes = PROBES.lock();
        let same = probes.iter().position(|other| std::ptr::eq(other.history, history));
        probes.push(registered);
        same.map(|index| probes.remove(index))
    };
    history.restart();
    ANY_PROBE.store(true, Ordering::Release);
}

/// The probes of the devices that are `wanted`.
pub(super) fn probes(wanted: impl Fn(&History) -> bool) -> Vec<Registered> {
    if !ANY_PROBE.load(Ordering::Acquire) {
        return Vec::new();
    }
    PROBES.lock().iter().filter(|each| wanted(each.history)).cloned().collect()
}
