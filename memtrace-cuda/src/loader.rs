//! Finds the driver that the program calls.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::api;
use super::library::{self, Library};
use memtrace_core::base::fork;
use memtrace_core::base::sync::cached;
use memtrace_core::base::warning::warn_once;

/// Never `libcuda.so`, which may be a toolkit's stub. A stub has the driver's soname, so once it is
/// loaded the program gets it too, and its `cuInit` fails.
const DRIVER: &str = "libcuda.so.1";

/// Whether the driver that was found has every required function.
static IS_USABLE: OnceLock<bool> = OnceLock::new();

/// Whether the program has loaded a driver that scopes can use.
pub fn is_loaded() -> bool {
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
    if let Ok(driver) = Library::open(DRIVER) {
        api::bind(&driver);
        cached(&IS_USABLE, || api::missing().next().is_none());
    }
}

/// Whether the driver has a function, which need not be in the table.
pub(super) fn exports(function: &str) -> bool {
    Library::already_open(DRIVER).is_some_and(|driver| driver.has(function))
}

/// Whether a driver has been found that scopes can use. One that they cannot gets a warning.
pub fn is_usable() -> bool {
    let is_usable = IS_USABLE.get().copied();
    if is_usable == Some(false)
        && let Some(function) = api::missing().next()
    {
        warn_once!("no GPU figures: the CUDA driver has no {function}");
    }
    is_usable == Some(true)
}
