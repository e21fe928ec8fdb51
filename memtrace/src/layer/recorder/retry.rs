//! Keeps attempts that fail from slowing the program down.

use std::io;

use memtrace_core::base::clock;

/// An attempt that fails sooner than this is worth making again at the next record.
const CHEAP_NS: u64 = 200_000;
/// After any other, the program runs this many times as long undisturbed.
const REST: u64 = 20;

/// One kind of attempt.
#[derive(Debug, Default)]
pub(super) struct Retry {
    due_ns: u64,
    /// Why the last attempt failed, while the next is not yet due.
    failure: Option<io::Error>,
}

impl Retry {
    /// Makes the attempt if it is due or `is_urgent`, and otherwise fails as the last one did.
    pub(super) fn attempt<T>(
        &mut self,
        is_urgent: bool,
        attempt: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let start_ns = clock::now_ns();
        if let Some(failure) =
            self.failure.as_ref().filter(|_| start_ns < self.due_ns && !is_urgent)
        {
            return Err(copy_of(failure));
        }
        let result = attempt();
        let took_ns = clock::since_ns(start_ns);
        self.due_ns = start_ns + (1 + REST) * took_ns;
        self.failure = result.as_ref().err().filter(|_| took_ns > CHEAP_NS).map(copy_of);
        result
    }
}

fn copy_of(error: &io::Error) -> io::Error {
    error.raw_os_error().map_or(error.kind().into(), io::Error::from_raw_os_error)
}
