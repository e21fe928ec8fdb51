//! Thread-locals on the hot paths.

use std::thread::LocalKey;

/// `LocalKey::with` for a constant without a destructor, which is always there. The standard
/// library's is not inlined across codegen units, and then costs three calls.
#[inline(always)]
#[expect(clippy::inline_always, reason = "that is its purpose")]
pub fn local<T, R>(key: &'static LocalKey<T>, work: impl FnOnce(&T) -> R) -> R {
    key.try_with(work).unwrap_or_else(|_| unreachable!("it has no destructor"))
}
