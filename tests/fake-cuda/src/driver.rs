//! The driver's state, and the rules that span more than one of its books.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::books::blocks::Blocks;
use crate::books::contexts::{Context, Contexts};
use crate::books::events::Events;
use crate::books::graphs::Graphs;
use crate::books::pinned::Pinned;
use crate::books::pools::Pools;
use crate::books::streams::{LEGACY, Stream, Streams, Work, is_legacy};
use crate::books::virtual_memory::VirtualMemory;
use crate::code::{self, Result};
use crate::handle::{Handle, Handles};
use crate::quirk::Quirk;
use crate::settings::{Card, Settings};
use crate::thread::{Thread, current_context, thread_id};

pub struct Driver {
    pub settings: Settings,
    pub initialised: bool,
    /// Calls of `nvmlInit_v2` that no `nvmlShutdown` has answered.
    pub nvml_users: u64,
    pub threads: BTreeMap<u64, Thread>,
    pub handles: Handles,
    pub contexts: Contexts,
    pub pools: Pools,
    pub blocks: Blocks,
    pub pinned: Pinned,
    pub virtual_memory: VirtualMemory,
    pub streams: Streams,
    pub events: Events,
    pub graphs: Graphs,
    /// Whatever is counted other than the driver's calls, by name.
    pub counters: BTreeMap<String, u64>,
}

pub fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| Mutex::new(Driver::new()));
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Driver {
    fn new() -> Self {
        let mut settings = Settings::default();
        settings.apply(&std::env::var("FAKE_CUDA").unwrap_or_default());
        Self {
            settings,
            initialised: false,
            nvml_users: 0,
            threads: BTreeMap::new(),
            handles: Handles::default(),
            contexts: Contexts::new(),
            pools: Pools::new(),
            blocks: Blocks::default(),
            pinned: Pinned::default(),
            virtual_memory: VirtualMemory::default(),
            streams: Streams::default(),
            events: Events::default(),
            graphs: Graphs::default(),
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

    /// The device, if it has pools.
    pub fn with_pools(&self, ordinal: i32) -> Result<usize> {
        if self.card(ordinal)?.pools { self.device(ordinal) } else { Err(code::NOT_SUPPORTED) }
    }

    /// Fails with the device's sticky error, if it has one.
    pub fn healthy(&self, device: usize) -> Result {
        match self.settings.cards[device].dead {
            0 => Ok(()),
            sticky => Err(sticky),
        }
    }

    /// The calling thread's context, for a call that needs it to work.
    pub fn current(&mut self) -> Result<Context> {
        self.working_context(current_context())
    }

    /// A context, for a call that needs it to work.
    pub fn working_context(&mut self, handle: Handle) -> Result<Context> {
        let context = self.contexts.get(handle).inspect_err(|&error| match error {
            code::CONTEXT_IS_DESTROYED => self.broke("call-in-dead-context"),
            _ => self.broke("call-without-context"),
        })?;
        self.healthy(context.device)?;
        Ok(context)
    }

    /// Ends a context and all that is its own. It stays current on the threads that have it.
    pub fn end_context(&mut self, context: Context) {
        self.contexts.end(context);
        self.streams.destroy_all_in(context.handle);
        self.pinned.free_all_in(context.handle);
        if !Quirk::TeardownKeepsPlain.is_on() {
            self.blocks.remove_all_in(context.handle);
        }
        if Quirk::TeardownFreesPool.is_on() {
            self.pools.current_of(context.device).used.current = 0;
        }
        if Quirk::TeardownClearsMarks.is_on() {
            self.pools.current_of(context.device).used.reset();
        }
    }

    /// What this process's contexts take from a card.
    pub fn held_by_contexts(&self, device: usize) -> u64 {
        self.contexts.count_on(device) * self.settings.cards[device].context
    }

    /// All that this process takes from a card.
    pub fn held(&self, device: usize) -> u64 {
        let counts_plain = !Quirk::CardMissesAllocations.is_on();
        self.held_by_contexts(device)
            + self.pools.reserved_on(device)
            + self.graphs.memory[device].pool.reserved.current
            + self.virtual_memory.bytes[device]
            + if counts_plain { self.blocks.plain_bytes[device] } else { 0 }
    }

    /// What neither this process nor the other tenant holds.
    pub fn free_on_card(&self, device: usize) -> u64 {
        let card = self.settings.cards[device];
        card.total.saturating_sub(card.tenant).saturating_sub(self.held(device))
    }

    pub fn require_room(&self, device: usize, bytes: u64) -> Result {
        if bytes <= self.free_on_card(device) { Ok(()) } else { Err(code::OUT_OF_MEMORY) }
    }

    /// Makes a device's pools hand back what they hold above their thresholds.
    pub fn release_caches(&mut self, device: usize) {
        let before = self.pools.reserved_on(device);
        self.pools.all_on(device).for_each(|pool| pool.trim(pool.release_threshold));
        if self.pools.reserved_on(device) < before {
            self.count("cache-releases");
        }
    }

    /// A stream of the current context.
    pub fn stream(&mut self, handle: Handle) -> Result<&mut Stream> {
        let context = self.current()?;
        self.streams.get(context.handle, handle)
    }

    /// The work that an event or a sync on a stream comes after. The legacy stream and the blocking
    /// ones wait for each other, so a wait for the first ruins a capture on any of the others.
    pub fn work_before(&mut self, handle: Handle) -> Result<Vec<Work>> {
        let context = self.current()?.handle;
        let stream = self.streams.get(context, handle)?;
        let mut work = stream.queued.clone();
        if !is_legacy(handle) {
            if !stream.non_blocking {
                work.extend_from_slice(&self.streams.get(context, LEGACY)?.queued);
            }
            return Ok(work);
        }
        let is_in_reach = |it: &Stream| !it.non_blocking || Quirk::LegacyWaitRuinsCapture.is_on();
        let streams = self.streams.all_in(context).filter(|(_, stream)| is_in_reach(stream));
        let mut ruined = false;
        for capture in streams.filter_map(|(_, stream)| stream.capture.as_mut()) {
            capture.ruined = true;
            ruined = true;
        }
        if ruined {
            self.broke("sync-during-capture");
            return Err(code::STREAM_CAPTURE_IMPLICIT);
        }
        if !Quirk::LegacyWaitsForItself.is_on() {
            work = self.streams.work_in(context, |stream| !stream.non_blocking);
        }
        Ok(work)
    }

    /// Guards a call that a capture's mode may forbid. Making it anyway ruins the capture.
    pub fn refuse_during_capture(&mut self) -> Result {
        let mode = self.thread().capture_mode;
        let mut refused = false;
        for capture in self.streams.captures().filter(|capture| capture.binds_caller(mode)) {
            capture.ruined = true;
            refused = true;
        }
        if refused {
            self.broke("strict-call-during-capture");
            return Err(code::STREAM_CAPTURE_UNSUPPORTED);
        }
        Ok(())
    }

    /// Guards a wait for a whole context, which ruins every capture in it, from any thread and in
    /// any mode.
    pub fn refuse_wait_during_capture(&mut self, context: Context) -> Result {
        let mut ruined = false;
        for capture in self.streams.all_in(context.handle).filter_map(|(_, it)| it.capture.as_mut())
        {
            capture.ruined = true;
            ruined = true;
        }
        if ruined {
            self.broke("sync-during-capture");
            if !Quirk::SyncRuinsSilently.is_on() {
                return Err(code::STREAM_CAPTURE_UNSUPPORTED);
            }
        }
        Ok(())
    }
}
