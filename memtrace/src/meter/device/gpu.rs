//! The CUDA devices, and what the driver says of each one's memory.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::history::History;
use super::probe::Reading;
use crate::base::sync::cached;
use crate::base::warning::warn_once;
use crate::base::{clock, fork};
use crate::cuda::api::{self, Cause, Error, Result};
use crate::cuda::driver::{Card, Device};
use crate::cuda::loader;
use crate::cuda::types::{PoolAttribute, code};
use crate::model::report::VramSource;

/// A whole-card reading takes microseconds on most hosts, and 8 ms on some. Where it is this slow
/// and only adds to the pool's figures, it is left out of all but an occasional report.
const SLOW_CARD_READING_NS: u64 = 1_000_000;

static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
/// The fork generation in which the driver was seen to be initialised.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub(super) struct Gpu {
    pub(super) device: Device,
    pub(super) history: &'static History,
    has_pools: bool,
    /// Remembered, because resetting the marks of an emptied pool makes it look new again.
    pool_was_used: AtomicBool,
    total_bytes: AtomicU64,
    next_card_reading_ns: AtomicU64,
}

impl Gpu {
    /// The devices, once the program has initialised the driver.
    pub(super) fn all() -> Option<&'static [Self]> {
        if let Some(gpus) = GPUS.get() {
            // An initialised driver does not work in a forked child.
            return (GENERATION.load(Relaxed) == fork::generation()).then_some(gpus);
        }
        let devices = loader::is_loaded().then(Device::all)?.inspect_err(explain).ok()?;
        GENERATION.store(fork::generation(), Relaxed);
        let new = |(ordinal, device): (usize, Device)| Self {
            device,
            history: History::named(&format!("cuda:{ordinal}")),
            has_pools: device.has_pools(),
            pool_was_used: AtomicBool::new(false),
            total_bytes: AtomicU64::new(0),
            next_card_reading_ns: AtomicU64::new(0),
        };
        Some(cached(&GPUS, || devices.into_iter().enumerate().map(new).collect()).as_slice())
    }

    /// `None` until the pool has been used: until then it says nothing of the program.
    pub(super) fn read_pool(&self) -> Result<Option<Reading>> {
        if !self.has_pools {
            return Ok(None);
        }
        let pool = self.device.current_pool()?;
        let in_use = pool.read(PoolAttribute::Used)?;
        let peak = pool.read(PoolAttribute::UsedHigh)?;
        let reserved = pool.read(PoolAttribute::Reserved)?;
        if in_use.max(peak).max(reserved) > 0 {
            self.pool_was_used.store(true, Relaxed);
        }
        Ok(self.pool_was_used.load(Relaxed).then(|| Reading {
            reserved: Some(reserved),
            peak: api::has("cuMemPoolSetAttribute").then_some(peak),
            source: VramSource::Pool,
            pool: pool.identity(),
            ..Reading::new(in_use)
        }))
    }

    /// The bytes used on the whole card. One of its contexts must be current.
    pub(super) fn read_card(&self) -> Result<u64> {
        let started = clock::now_ns();
        let card = Card::read()?;
        let took = clock::since_ns(started);
        let next = if took > SLOW_CARD_READING_NS { started + 100 * took } else { 0 };
        // One slow reading may be no more than a thread that was descheduled.
        let was_slow = self.next_card_reading_ns.load(Relaxed) > 0;
        self.next_card_reading_ns.store(if was_slow { next } else { next.min(1) }, Relaxed);
        self.total_bytes.store(card.total_bytes, Relaxed);
        Ok(card.used_bytes)
    }

    /// False for a while after slow readings of the card.
    pub(super) fn card_is_due(&self) -> bool {
        clock::now_ns() >= self.next_card_reading_ns.load(Relaxed)
    }

    /// Known once the card has been read.
    pub(super) fn total_bytes(&self) -> Option<u64> {
        Some(self.total_bytes.load(Relaxed)).filter(|&total| total > 0)
    }
}

/// Says why there are no figures for any device, unless it is that there is no device in use.
pub(super) fn explain(error: &Error) {
    match error.cause {
        Cause::Code(code::NOT_INITIALIZED | code::NO_DEVICE) => {}
        Cause::Code(code::STUB_LIBRARY) => warn_once!(
            "no GPU figures: the CUDA library that was loaded is a toolkit's stub \
             (CUDA_ERROR_STUB_LIBRARY); take its directory out of LD_LIBRARY_PATH"
        ),
        _ => warn_once!("no GPU figures: {error}"),
    }
}

/// Warns if a scope asks for a device that the driver does not have.
pub(super) fn check_ordinal(ordinal: usize) {
    if let Some(count) = GPUS.get().map(Vec::len).filter(|&count| ordinal >= count) {
        warn_once!("a scope has `device = {ordinal}`, but CUDA's device count is {count}");
    }
}

/// Every device, by ordinal. It initialises the driver, and creates no context.
pub(crate) fn list() -> Vec<Device> {
    loader::load();
    if !loader::is_usable() {
        return Vec::new();
    }
    let devices = match api::cuInit(0) {
        Err(error) if error.cause != Cause::Missing => Err(error),
        _ => Device::all(),
    };
    devices.inspect_err(explain).unwrap_or_default()
}
