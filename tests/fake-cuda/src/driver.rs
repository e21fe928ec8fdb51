//! The driver's state, and its devices, contexts and threads.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::code::{self, Result};
use crate::memory::Memory;
use crate::settings::{Card, MAX_DEVICES, Quirk, Settings};
use crate::stream::Streams;

/// What the C interface passes as an opaque pointer.
pub type Handle = usize;

/// A context's handle is this plus its index. Device N's primary context has index N, and keeps
/// its handle when it is released.
const FIRST_CONTEXT: Handle = 0xc000;

pub struct Driver {
    pub settings: Settings,
    pub initialised: bool,
    pub contexts: Vec<Context>,
    pub threads: BTreeMap<u64, Thread>,
    pub memory: Memory,
    pub streams: Streams,
    /// Whatever is counted other than calls, by name.
    pub counters: BTreeMap<String, u64>,
}

pub struct Context {
    pub device: usize,
    /// The context is alive while this is above 0.
    pub references: u64,
}

#[derive(Default)]
pub struct Thread {
    /// The last is the current context.
    pub contexts: Vec<Handle>,
    pub capture_mode: u32,
    pub calls: BTreeMap<&'static str, u64>,
}

pub fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| Mutex::new(Driver::new()));
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Numbers the calling thread. It needs no destructor, so it works while a thread exits.
pub fn thread_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static ID: Cell<u64> = const { Cell::new(0) });
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    ID.get()
}

impl Driver {
    fn new() -> Self {
        let mut settings = Settings::default();
        settings.apply(&std::env::var("FAKE_CUDA").unwrap_or_default());
        Self {
            settings,
            initialised: false,
            contexts: (0..MAX_DEVICES).map(|device| Context { device, references: 0 }).collect(),
            threads: BTreeMap::new(),
            memory: Memory::new(),
            streams: Streams::default(),
            counters: BTreeMap::new(),
        }
    }

    pub fn count(&mut self, name: &str) {
        *self.counters.entry(name.to_owned()).or_default() += 1;
    }

    /// Notes that the caller broke a rule.
    pub fn broke(&mut self, rule: &str) {
        self.count(&format!("broken.{rule}"));
    }

    pub fn thread(&mut self) -> &mut Thread {
        self.threads.entry(thread_id()).or_default()
    }

    pub fn device(&self, ordinal: i32) -> Result<usize> {
        let device = usize::try_from(ordinal).ok();
        device.filter(|&device| device < self.settings.devices).ok_or(code::INVALID_DEVICE)
    }

    pub fn card(&self, ordinal: i32) -> Result<Card> {
        Ok(self.settings.cards[self.device(ordinal)?])
    }

    /// Fails with the device's sticky error, if it has one.
    pub fn healthy(&self, device: usize) -> Result {
        match self.settings.cards[device].dead {
            0 => Ok(()),
            sticky => Err(sticky),
        }
    }

    pub fn context(&mut self, handle: Handle) -> Result<&mut Context> {
        self.contexts.get_mut(handle.wrapping_sub(FIRST_CONTEXT)).ok_or(code::INVALID_CONTEXT)
    }

    /// The calling thread's context and its device, for a call that needs them to work.
    pub fn current(&mut self) -> Result<(Handle, usize)> {
        let Some(&handle) = self.thread().contexts.last() else {
            self.broke("call-without-context");
            return Err(code::INVALID_CONTEXT);
        };
        let &mut Context { device, references } = self.context(handle)?;
        if references == 0 {
            self.broke("call-in-dead-context");
            return Err(code::CONTEXT_IS_DESTROYED);
        }
        self.healthy(device)?;
        Ok((handle, device))
    }

    pub fn retain_primary(&mut self, device: usize) -> Handle {
        if self.contexts[device].references == 0 {
            self.count("contexts-created");
        }
        self.contexts[device].references += 1;
        FIRST_CONTEXT + device
    }

    pub fn release_primary(&mut self, device: usize) -> Result {
        self.release(FIRST_CONTEXT + device)
    }

    pub fn create_context(&mut self, device: usize) -> Handle {
        self.count("contexts-created");
        self.contexts.push(Context { device, references: 1 });
        FIRST_CONTEXT + self.contexts.len() - 1
    }

    /// Drops a reference. A context that dies stays current on the threads that have it.
    pub fn release(&mut self, handle: Handle) -> Result {
        let context = self.context(handle)?;
        let device = context.device;
        let Some(references) = context.references.checked_sub(1) else {
            self.broke("release-without-retain");
            return Err(code::INVALID_CONTEXT);
        };
        context.references = references;
        if references == 0 {
            self.streams.destroy_all_in(handle);
            self.memory.free_all_in(handle);
            if self.settings.has(Quirk::TeardownFreesPool) {
                self.memory.current_pool(device).used.current = 0;
            }
            if self.settings.has(Quirk::TeardownClearsMarks) {
                self.memory.current_pool(device).used.reset();
            }
        }
        Ok(())
    }
}
