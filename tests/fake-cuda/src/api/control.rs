//! A test's way in: two exports that a real driver lacks.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};

use crate::thread::thread_id;
use crate::{callbacks, driver};

/// Applies settings, written as in `FAKE_CUDA`.
#[unsafe(no_mangle)]
unsafe extern "C" fn fakeCudaSet(settings: *const c_char) {
    // SAFETY: the caller passes a C string.
    let settings = unsafe { CStr::from_ptr(settings) };
    let mut driver = driver::lock();
    driver.settings.apply(&settings.to_string_lossy());
    if std::mem::take(&mut driver.settings.cupti.is_to_fail) {
        drop(driver);
        callbacks::detach();
    }
}

/// Calls `visit` with `state` and the name and value of each counter.
#[unsafe(no_mangle)]
extern "C" fn fakeCudaCounters(
    visit: extern "C" fn(*mut c_void, *const c_char, u64),
    state: *mut c_void,
) {
    for (name, value) in counters() {
        let name = CString::new(name).expect("no counter's name has a NUL");
        visit(state, name.as_ptr(), value);
    }
}

fn counters() -> BTreeMap<String, u64> {
    let driver = driver::lock();
    let mut counters = driver.counters.clone();
    for (&id, thread) in &driver.threads {
        let place = if id == thread_id() { "here" } else { "elsewhere" };
        for (function, calls) in &thread.calls {
            *counters.entry(format!("{place}.{function}")).or_default() += calls;
        }
    }
    for device in 0..driver.settings.devices {
        counters.insert(format!("references.{device}"), driver.contexts.primary(device).references);
    }
    counters.insert("events".to_owned(), driver.events.live());
    counters.insert("subscribers".to_owned(), callbacks::subscribers().count() as u64);
    if let Some(thread) = driver.threads.get(&thread_id()) {
        counters.insert("context-stack".to_owned(), thread.contexts.len() as u64);
        counters.insert("capture-mode".to_owned(), thread.capture_mode.into());
    }
    counters
}
