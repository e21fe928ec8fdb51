//! Synchronization that cannot hang a forked child. The model checker swaps this module for its own.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

use crate::base::fork;

/// A mutex that ignores poisoning and survives `fork`.
///
/// A child that inherits it held, by a thread that no longer exists, carries on with a default
/// value instead of waiting for ever.
#[derive(Debug, Default)]
pub struct Lock<T> {
    mutex: Mutex<T>,
    /// The last fork generation in which the mutex was found usable.
    usable_in: AtomicU32,
    /// The last fork generation in which a thread set out to check that.
    checked_in: AtomicU32,
    successor: OnceLock<Box<Lock<T>>>,
}

impl<T: Default> Lock<T> {
    /// One that is not held.
    pub const fn new(value: T) -> Self {
        Self {
            mutex: Mutex::new(value),
            usable_in: AtomicU32::new(0),
            checked_in: AtomicU32::new(0),
            successor: OnceLock::new(),
        }
    }

    /// Waits for it.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let generation = fork::generation();
        if self.usable_in.load(Ordering::Acquire) == generation {
            self.mutex.lock().unwrap_or_else(PoisonError::into_inner)
        } else {
            self.lock_after_fork(generation)
        }
    }

    /// The value, unless that would mean waiting for it.
    #[cfg(target_os = "linux")]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.mutex.try_lock().ok()
    }

    /// The value, unless a fork has left it behind.
    #[inline]
    pub(crate) fn get_mut(&mut self) -> Option<&mut T> {
        let value = self.mutex.get_mut().unwrap_or_else(PoisonError::into_inner);
        self.successor.get().is_none().then_some(value)
    }

    #[cold]
    fn lock_after_fork(&self, generation: u32) -> MutexGuard<'_, T> {
        if self.checked_in.swap(generation, Ordering::AcqRel) != generation {
            match self.mutex.try_lock() {
                Err(TryLockError::WouldBlock) => drop(self.successor.set(Box::default())),
                _ => self.usable_in.store(generation, Ordering::Release),
            }
        }
        loop {
            if let Some(successor) = self.successor.get() {
                return successor.lock();
            }
            if self.usable_in.load(Ordering::Acquire) == generation {
                return self.lock();
            }
            std::thread::yield_now();
        }
    }
}

/// Like `OnceLock::get_or_init`, but no thread waits for another's `make`, which a fork may have
/// cut short. `make` may run more than once.
#[inline]
pub fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    #[cold]
    fn fill<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
        let value = make();
        cell.get_or_init(|| value)
    }
    cell.get().unwrap_or_else(|| fill(cell, make))
}

/// A [`Lock`] whose value starts again from the default in a forked child.
#[derive(Debug, Default)]
pub struct PerProcess<T> {
    value: Lock<T>,
    fork_generation: AtomicU32,
}

impl<T: Default> PerProcess<T> {
    /// One that is not held.
    pub const fn new(value: T) -> Self {
        Self { value: Lock::new(value), fork_generation: AtomicU32::new(0) }
    }

    /// Waits for it.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let (mut value, generation) = (self.value.lock(), fork::generation());
        if self.fork_generation.load(Ordering::Relaxed) != generation {
            self.fork_generation.store(generation, Ordering::Relaxed);
            *value = T::default();
        }
        value
    }
}
