//! Finds the driver that the program calls.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::api;
use super::library::{self, Library};
use crate::base::fork;
use crate::base::sync::cached;
use crate::base::warning::warn_once;

const DRIVER: &str = "libcuda.so.1";
/// What cudarc opens first, unless the program is linked to the driver.
const CUDARCS_CHOICE: &str = "libcuda.so";

/// Whether the driver that was found has every required function.
static IS_USABLE: OnceLock<bool> = OnceLock::new();

/// Whether the program has loaded a driver that scopes can use.
pub(crate) fn is_loaded() -> bool {
    /// The count of loads when the driver was last found missing. Looking takes 50 µs.
    static MISSING_AT: AtomicU64 = AtomicU64::new(u64::MAX);

    if IS_USABLE.get().is_none() {
        fork::postponed(|| {
            let loads = library::loads_so_far();
            if loads == Some(MISSING_AT.load(Ordering::Relaxed)) {
                return;
            }
            if Library::already_open(DRIVER).is_some() {
                load();
            } else if let Some(loads) = loads {
                MISSING_AT.store(loads, Ordering::Relaxed);
            }
        });
    }
    is_usable()
}

/// Loads the driver, without initialising it, if there is one.
pub fn load() {
    if IS_USABLE.get().is_some() {
        return;
    }
    let is_linked = Library::program().has("cuInit");
    let names: &[_] = if is_linked { &[DRIVER] } else { &[CUDARCS_CHOICE, DRIVER] };
    if let Some(driver) = names.iter().find_map(|name| Library::open(name).ok()) {
        api::bind(&driver);
        cached(&IS_USABLE, || api::missing().next().is_none());
    }
}

/// Whether a driver has been found that scopes can use. One that they cannot gets a warning.
pub(crate) fn is_usable() -> bool {
    let is_usable = IS_USABLE.get().copied();
    if is_usable == Some(false)
        && let Some(function) = api::missing().next()
    {
        warn_once!("no GPU figures: the CUDA driver has no {function}");
    }
    is_usable == Some(true)
}
