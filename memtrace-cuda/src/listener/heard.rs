//! What the listener knows of each device, and whether that is everything.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::cached;
use memtrace_core::context::Ledger;
use memtrace_core::context::ledger::LedgerWatch;
use memtrace_core::context::path::{BEFORE_LISTENING, GRAPHS};
use memtrace_format::space::{Resource, SpaceId};

/// More than any machine has.
pub(super) const MAX_DEVICES: usize = 64;

static DEVICES: [OnceLock<Heard>; MAX_DEVICES] = [const { OnceLock::new() }; MAX_DEVICES];
static IS_LISTENING: AtomicBool = AtomicBool::new(false);
static HAS_LOST_TRACK: AtomicBool = AtomicBool::new(false);
static HEARS_EVERY_BLOCK: AtomicBool = AtomicBool::new(false);
static IS_DETACHED: AtomicBool = AtomicBool::new(false);
/// Whether the driver has a way to begin a capture that CUPTI is too old to tell of.
static MISSES_CAPTURES: AtomicBool = AtomicBool::new(false);

/// One device, from when the listener first heard of it.
#[derive(Debug)]
pub struct Heard {
    pub(super) ordinal: usize,
    /// Who holds the device's memory.
    pub ledger: &'static Ledger,
    since_the_start: LedgerWatch,
    /// Whether it may have held memory before listening began.
    was_in_use: AtomicBool,
    /// Whether its pool is to be checked for blocks from then.
    pool_is_in_doubt: AtomicBool,
    /// Whether it has had memory that no pool counts.
    had_direct_blocks: AtomicBool,
    pub(super) contexts: AtomicUsize,
    pub(super) managed_bytes: AtomicU64,
    graph_bytes: AtomicU64,
    /// The sum of all rises of `graph_bytes`.
    graph_growth: AtomicU64,
    pub(super) graph_trims: AtomicU64,
}

impl Heard {
    /// Whether the listener is on. A forked child goes on with its parent's.
    #[inline]
    fn is_listening() -> bool {
        IS_LISTENING.load(SeqCst)
    }

    pub(super) fn begin_listening(misses_captures: bool) {
        MISSES_CAPTURES.store(misses_captures, SeqCst);
        IS_LISTENING.store(true, SeqCst);
        HEARS_EVERY_BLOCK.store(!HAS_LOST_TRACK.load(SeqCst), SeqCst);
    }

    /// Whether every device block is being charged and credited, so that calls have figures for them.
    #[inline]
    pub fn hears_every_block() -> bool {
        HEARS_EVERY_BLOCK.load(Relaxed)
    }

    /// The device that a ledger is of.
    pub fn with_ledger(ledger: &Ledger) -> Option<&'static Self> {
        Self::all().find(|heard| std::ptr::eq(heard.ledger, ledger))
    }

    /// Its CUDA ordinal.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Says that a block could not be followed. No sum is exact from then on.
    #[cold]
    pub(super) fn lose_track() {
        HAS_LOST_TRACK.store(true, SeqCst);
        HEARS_EVERY_BLOCK.store(false, SeqCst);
    }

    /// Says that CUPTI will tell of nothing more.
    pub(super) fn detach() {
        IS_DETACHED.store(true, SeqCst);
        Self::lose_track();
    }

    /// Whether the listener is on, and CUPTI has not left it.
    pub(super) fn is_attached() -> bool {
        Self::is_listening() && !IS_DETACHED.load(SeqCst)
    }

    /// Whether each context of the device was heard to begin, and will be heard to end.
    pub fn hears_every_context(ordinal: usize) -> bool {
        Self::is_attached() && Self::of(ordinal).is_none_or(|it| !it.was_in_use.load(SeqCst))
    }

    /// Whether no capture on the device can go unheard. In a context that is older than the
    /// listener, one may have been under way from the start.
    pub(crate) fn hears_every_capture(ordinal: usize) -> bool {
        Self::hears_every_context(ordinal) && !MISSES_CAPTURES.load(SeqCst)
    }

    /// Whether some allocation could not be followed, so that no level is exact.
    pub fn has_lost_track() -> bool {
        HAS_LOST_TRACK.load(SeqCst)
    }

    /// `None` until something has been heard of the device.
    #[inline]
    pub fn of(ordinal: usize) -> Option<&'static Self> {
        DEVICES.get(ordinal)?.get().filter(|_| Self::is_listening())
    }

    #[inline]
    pub(super) fn get_or_add(ordinal: usize) -> Option<&'static Self> {
        let cell = DEVICES.get(ordinal)?;
        cell.get().or_else(|| {
            let _unmetered = Unmetered::begin();
            let ledger =
                Ledger::of(&SpaceId::new(Resource::Vram, Some(&format!("cuda:{ordinal}"))))?;
            Some(cached(cell, || Self::new(ordinal, ledger)))
        })
    }

    fn new(ordinal: usize, ledger: &'static Ledger) -> Self {
        Self {
            ordinal,
            ledger,
            since_the_start: ledger.watch(),
            was_in_use: AtomicBool::new(false),
            pool_is_in_doubt: AtomicBool::new(false),
            had_direct_blocks: AtomicBool::new(false),
            contexts: AtomicUsize::new(0),
            managed_bytes: AtomicU64::new(0),
            graph_bytes: AtomicU64::new(0),
            graph_growth: AtomicU64::new(0),
            graph_trims: AtomicU64::new(0),
        }
    }

    /// Each device that has been heard of.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let count = if Self::is_listening() { MAX_DEVICES } else { 0 };
        DEVICES[..count].iter().filter_map(OnceLock::get)
    }

    /// Whether its ledger has every allocation that the process ever made on it.
    pub fn is_complete(&self) -> bool {
        !self.was_in_use.load(SeqCst) && !Self::has_lost_track()
    }

    /// Whether it has a context, or memory that has outlived one.
    pub fn is_in_use(&self) -> bool {
        self.contexts.load(Relaxed) > 0 || self.level() > 0
    }

    /// The bytes in use.
    pub fn level(&self) -> u64 {
        self.ledger.level()
    }

    /// The bytes of managed memory, which are no part of the level.
    pub fn managed_bytes(&self) -> u64 {
        self.managed_bytes.load(Relaxed)
    }

    /// Whether it has had a block from outside any pool.
    pub fn has_had_direct_blocks(&self) -> bool {
        self.had_direct_blocks.load(Relaxed)
    }

    pub(super) fn note_a_direct_block(&self) {
        // Threads that allocate should not keep writing to a line that they share.
        if !self.has_had_direct_blocks() {
            self.had_direct_blocks.store(true, Relaxed);
        }
    }

    pub(super) fn note_earlier_use(&self) {
        self.was_in_use.store(true, SeqCst);
        self.doubt_the_pool();
    }

    pub(super) fn doubt_the_pool(&self) {
        self.pool_is_in_doubt.store(true, SeqCst);
    }

    /// Called for a free of a block that was never heard of, which may be one of those left over.
    pub(super) fn doubt_all_remainders() {
        Self::all().filter(|heard| heard.was_in_use.load(Relaxed)).for_each(Self::doubt_the_pool);
    }

    /// If the pool is in doubt, enters what it holds beyond the heard blocks as a remainder.
    pub fn account_for_pool(&self, unheard_bytes: impl FnOnce() -> u64) {
        if self.pool_is_in_doubt.swap(false, SeqCst) {
            let bytes = unheard_bytes();
            self.was_in_use.fetch_or(bytes > 0, SeqCst);
            self.ledger.set_unowned(&BEFORE_LISTENING, bytes);
        }
    }

    /// Enters what graphs hold, which no call tells.
    pub fn set_graph_bytes(&self, bytes: u64) {
        let earlier = self.graph_bytes.swap(bytes, SeqCst);
        if earlier != bytes {
            self.graph_growth.fetch_add(bytes.saturating_sub(earlier), SeqCst);
            self.ledger.set_unowned(&GRAPHS, bytes);
        }
    }

    /// Begins a window now.
    pub fn window(&'static self) -> HeardWindow {
        HeardWindow {
            heard: self,
            graph_growth: self.graph_growth.load(SeqCst),
            graph_trims: self.graph_trims.load(SeqCst),
            watch: Some(self.ledger.watch()),
        }
    }

    /// The window of a scope that began before anything had been heard of the device.
    pub fn window_since_the_start(&'static self) -> HeardWindow {
        HeardWindow { heard: self, watch: None, graph_growth: 0, graph_trims: 0 }
    }
}

/// One device's ledger over one scope.
#[derive(Debug)]
pub struct HeardWindow {
    heard: &'static Heard,
    watch: Option<LedgerWatch>,
    /// The device's counts when it began.
    graph_growth: u64,
    graph_trims: u64,
}

impl HeardWindow {
    /// The device's ordinal.
    pub fn ordinal(&self) -> usize {
        self.heard.ordinal
    }

    /// Whether it watches this device.
    pub fn is_of(&self, heard: &Heard) -> bool {
        self.ordinal() == heard.ordinal
    }

    fn watch(&self) -> &LedgerWatch {
        self.watch.as_ref().unwrap_or(&self.heard.since_the_start)
    }

    /// The level when the watch began.
    pub fn level_at_start(&self) -> u64 {
        self.watch().level_at_start()
    }

    /// The highest level since then.
    pub fn highest(&self) -> u64 {
        self.watch().highest()
    }

    /// How much graphs were found to have taken since it began, at moments that are not known.
    pub fn graph_growth(&self) -> u64 {
        self.heard.graph_growth.load(SeqCst) - self.graph_growth
    }

    /// Whether graphs have given memory back, which stays in the ledger until the next reading.
    pub fn saw_a_trim(&self) -> bool {
        self.heard.graph_trims.load(SeqCst) != self.graph_trims
    }
}
