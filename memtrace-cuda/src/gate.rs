//! Makes a check and the driver call that relies on it one step.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

/// Passing takes microseconds. A thread that is inside for this long is waiting in the driver,
/// perhaps for the very thread that shuts the gate, which must not wait for it in turn.
const PATIENCE: Duration = Duration::from_secs(1);

/// Any number of threads pass at once. Once [`shut`](Self::shut) has returned, none is inside.
#[derive(Debug, Default)]
pub(super) struct Gate {
    bolts: AtomicUsize,
    inside: AtomicUsize,
}

impl Gate {
    pub(super) const fn new() -> Self {
        Self { bolts: AtomicUsize::new(0), inside: AtomicUsize::new(0) }
    }

    /// Makes the call, unless the gate is shut.
    pub(super) fn pass<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        // Each side announces itself before it looks for the other, so one of them sees both.
        self.inside.fetch_add(1, SeqCst);
        let result = (!self.is_shut()).then(call);
        self.inside.fetch_sub(1, SeqCst);
        result
    }

    #[inline]
    pub(super) fn is_shut(&self) -> bool {
        self.bolts.load(SeqCst) > 0
    }

    /// Shuts the gate until each call of this has had its [`reopen`](Self::reopen).
    pub(super) fn shut(&self) {
        self.bolts.fetch_add(1, SeqCst);
        let started = Instant::now();
        while self.inside.load(SeqCst) > 0 && started.elapsed() < PATIENCE {
            thread::sleep(Duration::from_micros(20));
        }
    }

    pub(super) fn reopen(&self) {
        self.bolts.fetch_sub(1, SeqCst);
    }
}
