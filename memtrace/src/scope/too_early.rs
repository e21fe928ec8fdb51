//! A tracked function that calls `init()` itself. Nothing listens yet when its scope would open.

use std::sync::OnceLock;

use crate::publish;
use memtrace_core::base::warning::warn_once;

static SCOPE: OnceLock<&str> = OnceLock::new();

/// Notes the entry to a tracked function that may go on to call `init()`.
pub fn note_entry(scope: &'static str) {
    if !publish::has_subscriber() {
        let _ = SCOPE.set(scope);
    }
}

pub(crate) fn warn_if_opened_too_early() {
    if let Some(scope) = SCOPE.get() {
        warn_once!(
            "`{scope}` began before init(), so #[track_resources] cannot measure it; after init(), \
             write `let _scope = memtrace::resource_scope!({scope:?});` instead"
        );
    }
}
