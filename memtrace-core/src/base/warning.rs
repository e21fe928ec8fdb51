//! Trouble of memtrace's own, said once.
//!
//! Warnings go straight to standard error, on every rank. As events they would be lost on a
//! subscriber that only records, and some arise while a subscriber is running.

use std::fmt::Arguments;
use std::sync::atomic::{AtomicBool, Ordering};

/// A warning that is given at most once.
#[derive(Debug, Default)]
pub struct Warning(AtomicBool);

impl Warning {
    /// One that has yet to be given.
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Writes it to standard error, unless that has been done.
    #[cold]
    pub fn give(&self, message: Arguments<'_>) {
        self.text(message).inspect(|text| super::stderr::write(text));
    }

    /// The warning's line, for a caller that holds a lock and has it written later.
    #[cold]
    pub fn text(&self, message: Arguments<'_>) -> Option<String> {
        (!self.0.swap(true, Ordering::Relaxed)).then(|| format!("memtrace: {message}\n"))
    }
}

/// Warns the first time that this line is reached.
#[macro_export]
macro_rules! warn_once {
    ($($message:tt)*) => {{
        static WARNING: $crate::base::warning::Warning = $crate::base::warning::Warning::new();
        WARNING.give(format_args!($($message)*));
    }};
}
pub use warn_once;
