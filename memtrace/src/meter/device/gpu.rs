//! The CUDA devices, and what the driver says of each one's memory.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::beside::BesideThePool;
use super::card::{CardReader, CardReading, CardUse};
use super::history::History;
use super::probe::Reading;
use memtrace_core::base::fork;
use memtrace_core::base::sync::{Lock, cached};
use memtrace_core::base::warning::warn_once;
use memtrace_cuda::api::{self, Cause, Error, Result};
use memtrace_cuda::driver::{Device, Relaxed};
use memtrace_cuda::listener::{self, Heard};
use memtrace_cuda::loader;
use memtrace_cuda::types::{PoolAttribute, code};
use memtrace_format::report::VramSource;

static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
/// The fork generation in which the driver was seen to be initialised.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub(super) struct Gpu {
    pub(super) ordinal: usize,
    pub(super) device: Device,
    pub(super) history: &'static History,
    pub(super) is_integrated: bool,
    has_pools: bool,
    /// Remembered, because resetting the marks of an emptied pool makes it look new again.
    pool_was_used: AtomicBool,
    beside_the_pool: BesideThePool,
    card: CardReader,
    /// Never held across a driver call.
    last_with_the_card: Lock<Option<Reading>>,
}

impl Gpu {
    /// The devices, once the program has initialised the driver.
    pub(super) fn all() -> Option<&'static [Self]> {
        if GPUS.get().is_some() {
            return Some(Self::known()).filter(|gpus| !gpus.is_empty());
        }
        let devices = loader::is_loaded().then(Device::all)?.inspect_err(explain).ok()?;
        GENERATION.store(fork::generation(), SeqCst);
        let new = |(ordinal, device): (usize, Device)| Self {
            ordinal,
            device,
            history: History::named(&format!("cuda:{ordinal}")),
            is_integrated: device.is_integrated(),
            has_pools: device.has_pools(),
            pool_was_used: AtomicBool::new(false),
            beside_the_pool: BesideThePool::new(),
            card: CardReader::new(device),
            last_with_the_card: Lock::default(),
        };
        Some(cached(&GPUS, || devices.into_iter().enumerate().map(new).collect()).as_slice())
    }

    /// The devices that [`all`](Self::all) has found, without looking again.
    pub(super) fn known() -> &'static [Self] {
        // An initialised driver does not work in a forked child.
        GPUS.get().filter(|_| GENERATION.load(SeqCst) == fork::generation()).map_or(&[], |it| it)
    }

    /// `None` until the pool has been used: until then it says nothing of the program.
    fn read_pool(&self) -> Result<Option<Reading>> {
        if !self.has_pools {
            return Ok(None);
        }
        let pool = self.device.current_pool()?;
        let in_use = pool.read(PoolAttribute::Used)?;
        let peak = pool.read(PoolAttribute::UsedHigh)?;
        let reserved = pool.read(PoolAttribute::Reserved)?;
        if in_use.max(peak).max(reserved) > 0 {
            self.pool_was_used.store(true, SeqCst);
        }
        Ok(self.pool_was_used.load(SeqCst).then(|| Reading {
            reserved: Some(reserved),
            peak: api::has("cuMemPoolSetAttribute").then_some(peak),
            source: VramSource::Pool,
            pool: pool.identity(),
            ..Reading::new(in_use)
        }))
    }

    /// Brings the ledger up to date with what no call tells. Gives it if it has every allocation.
    fn update_ledger(&self, pool: Option<&Reading>) -> Result<Option<&'static Heard>> {
        let Some(heard) = Heard::of(self.ordinal) else { return Ok(None) };
        if Heard::has_lost_track() {
            warn_once!(
                "the CUDA listener lost track of some memory: VRAM figures are now the driver's"
            );
            return Ok(None);
        }
        heard.account_for_pool(|| {
            pool.map_or(0, |pool| pool.in_use.saturating_sub(listener::pool_bytes(self.ordinal)))
        });
        if self.has_pools {
            heard.set_graph_bytes(self.device.graph_bytes()?);
        }
        Ok(heard.is_complete().then_some(heard))
    }

    /// The best figures that there are. One of the device's contexts must be current.
    pub(super) fn read(&self, when: CardReading) -> Result<Reading> {
        let pool = self.read_pool()?;
        let own = match self.update_ledger(pool.as_ref())? {
            Some(heard) => {
                let reading = self.read_ledger(heard);
                let cache = pool.and_then(|pool| Some(pool.reserved?.saturating_sub(pool.in_use)));
                Some(Reading { reserved: cache.map(|cache| reading.in_use + cache), ..reading })
            }
            None => pool,
        };
        let (reading, card) = if let Some(own) = own {
            let warn = |error: &Error| self.history.warn("read the whole card of", error);
            let read = || self.card.read(when).inspect_err(warn).ok();
            (own, self.card.is_due(when).then(read).flatten())
        } else {
            let card = self.card.read(when)?;
            (Reading { source: VramSource::Device, ..Reading::new(card.by_all) }, Some(card))
        };
        if reading.source != VramSource::Process && !self.beside_the_pool.was_seen() {
            self.look_beside(pool, card)?;
        }
        let reading = Reading {
            is_partial: self.beside_the_pool.was_seen(),
            total: self.card.total_bytes(),
            card_used: card.map(|card| card.by_all),
            card_share: card.and_then(|card| card.by_this_process),
            ..reading
        };
        if card.is_some() {
            *self.last_with_the_card.lock() = Some(reading);
        }
        Ok(reading)
    }

    /// Looks for memory that is not the `pool`'s, which was read just before the `card`.
    fn look_beside(&self, pool: Option<Reading>, card: Option<CardUse>) -> Result {
        let graphs_hold_some = || pool.is_some() && self.device.graph_bytes().unwrap_or(0) > 0;
        if Heard::of(self.ordinal).is_some_and(Heard::has_had_direct_blocks) || graphs_hold_some() {
            self.beside_the_pool.note_some();
        }
        let reserved = |pool: Option<Reading>| pool.and_then(|pool| pool.reserved).unwrap_or(0);
        // A reading that did not ask NVML would take other processes' memory for this one's, and
        // one during which another thread moved the pool would take the pool's for something else.
        if let Some(card) = card.filter(|card| card.asked_for_share)
            && reserved(self.read_pool()?) == reserved(pool)
        {
            self.beside_the_pool.note(card, reserved(pool));
        }
        Ok(())
    }

    /// The last reading that included the whole card.
    pub(super) fn last_with_the_card(&self) -> Option<Reading> {
        *self.last_with_the_card.lock()
    }

    /// For a device whose ledger is complete.
    pub(super) fn read_without_a_context(&self, heard: &Heard) -> Result<Reading> {
        if self.has_pools {
            let _relaxed = Relaxed::begin()?;
            heard.set_graph_bytes(self.device.graph_bytes()?);
        }
        Ok(self.read_ledger(heard))
    }

    pub(super) fn read_ledger(&self, heard: &Heard) -> Reading {
        Reading {
            source: VramSource::Process,
            total: self.card.total_bytes().or_else(|| self.device.total_bytes()),
            managed: Some(heard.managed_bytes()).filter(|&bytes| bytes > 0),
            ..Reading::new(heard.level())
        }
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
