//! The whole card, which takes far longer to read than a pool.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memtrace_core::base::clock;
use memtrace_core::base::sync::{Lock, cached};
use memtrace_cuda::api::Result;
use memtrace_cuda::driver::{Card, Device};
use memtrace_cuda::nvml::Tenants;

/// A whole-card reading takes microseconds on most hosts, and 8 ms on some. Where it is this slow
/// and only adds to the pool's figures, it is left out of all but an occasional report.
const SLOW_CARD_READING_NS: u64 = 1_000_000;

/// When to ask the driver about the whole card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CardReading {
    /// When nothing else has figures, and for the card's total.
    OnlyIfNeeded,
    /// Also otherwise, except on a host where that is slow.
    UnlessSlow,
    Always,
}

#[derive(Clone, Copy)]
pub(super) struct CardUse {
    pub(super) by_all: u64,
    pub(super) by_this_process: Option<u64>,
    /// Whether `by_this_process` is absent only if NVML cannot tell.
    pub(super) asked_for_share: bool,
}

pub(super) struct CardReader {
    device: Device,
    total_bytes: AtomicU64,
    next_reading_ns: AtomicU64,
    tenants: OnceLock<Option<Tenants>>,
    /// NVML takes longer than all the rest of a scope, so it is asked only when the card's figure
    /// differs from this one.
    last_shared_out: Lock<Option<CardUse>>,
}

impl CardReader {
    pub(super) fn new(device: Device) -> Self {
        let (total_bytes, next_reading_ns, tenants, last_shared_out) = Default::default();
        Self { device, total_bytes, next_reading_ns, tenants, last_shared_out }
    }

    /// Whether to read it beside better figures.
    pub(super) fn is_due(&self, when: CardReading) -> bool {
        match when {
            CardReading::OnlyIfNeeded => self.total_bytes().is_none(),
            CardReading::UnlessSlow => clock::now_ns() >= self.next_reading_ns.load(Relaxed),
            CardReading::Always => true,
        }
    }

    /// One of the device's contexts must be current.
    pub(super) fn read(&self, when: CardReading) -> Result<CardUse> {
        let started = clock::now_ns();
        let Card { used_bytes: by_all, total_bytes } = Card::read()?;
        // The first reading is what later ones are compared with, to notice memory beside the pool.
        let is_shared_out = when != CardReading::OnlyIfNeeded || self.total_bytes().is_none();
        let by_this_process = is_shared_out.then(|| self.share_of(by_all)).flatten();
        let took = clock::since_ns(started);
        let next = if took > SLOW_CARD_READING_NS { started + 100 * took } else { 0 };
        // One slow reading may be no more than a thread that was descheduled.
        let was_slow = self.next_reading_ns.load(Relaxed) > 0;
        self.next_reading_ns.store(if was_slow { next } else { next.min(1) }, Relaxed);
        self.total_bytes.store(total_bytes, Relaxed);
        Ok(CardUse { by_all, by_this_process, asked_for_share: is_shared_out })
    }

    fn share_of(&self, by_all: u64) -> Option<u64> {
        let tenants = cached(&self.tenants, || Tenants::of(self.device.uuid()?)).as_ref()?;
        let unchanged = self.last_shared_out.lock().filter(|last| last.by_all == by_all);
        let now = unchanged.unwrap_or_else(|| {
            // The two figures are of different moments, and a part is never more than the whole.
            let by_this_process = tenants.our_bytes().map(|ours| ours.min(by_all));
            CardUse { by_all, by_this_process, asked_for_share: true }
        });
        *self.last_shared_out.lock() = Some(now);
        now.by_this_process
    }

    /// Known once the card has been read.
    pub(super) fn total_bytes(&self) -> Option<u64> {
        Some(self.total_bytes.load(Relaxed)).filter(|&total| total > 0)
    }
}
