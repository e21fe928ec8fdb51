//! What the driver knows of each thread. No thread-local here has a destructor, so all of them
//! work while a thread exits.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::handle::Handle;

thread_local! {
    /// A copy of the top of the thread's stack of contexts, for use without the lock.
    static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Thread {
    /// The last is the current context.
    pub contexts: Vec<Handle>,
    pub capture_mode: u32,
    pub calls: BTreeMap<&'static str, u64>,
}

/// Only the thread itself may call these.
impl Thread {
    pub fn push(&mut self, context: Handle) {
        self.contexts.push(context);
        CURRENT.set(context);
    }

    pub fn pop(&mut self) {
        self.contexts.pop();
        CURRENT.set(self.contexts.last().copied().unwrap_or(0));
    }
}

/// The calling thread's current context, which may have ended, or 0.
pub fn current_context() -> Handle {
    CURRENT.get()
}

/// Numbers the calling thread.
pub fn thread_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static ID: Cell<u64> = const { Cell::new(0) });
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    ID.get()
}
