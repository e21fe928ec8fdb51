//! What one rise means: a leak and where, something harmless, or the echo of another rise.

use super::floor::{Beside, Card, Detail, Floor, Makeup};
use super::holding::Manner;
use super::pile::{MIN_BYTES, Pile, Source};
use super::row::Row;
use super::series::Series;
use super::verdict::{Cause, FindingKind};
use crate::model::resource::{Resource, is_host_pool};

/// Beside its series, the most that a row takes: its totals, its texts and its interned path.
const ROW_BYTES: usize = 4 << 10;
/// The most that the names without a row take in the table of interned paths.
const OTHER_NAMES_BYTES: u64 = 3 << 20;
/// The most that memtrace keeps for a future's open call, with a recorder's copy of its opening.
const OPEN_FUTURE_BYTES: u64 = 2 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Leak(Cause),
    Finding(FindingKind),
    /// Another rise is the reason for it, or memtrace itself is.
    Explained,
}

/// What is needed to read a pile.
pub(super) struct Evidence<'a> {
    /// Every pile, whatever became of it.
    piles: &'a [Pile<'a>],
    rows: &'a [Row],
    /// The most that memtrace's own records can have added to the heap.
    bookkeeping_bytes: u64,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(piles: &'a [Pile<'a>], rows: &'a [Row], has_other_names: bool) -> Self {
        let tree: usize = rows.iter().map(|row| ROW_BYTES + row.floors.footprint()).sum();
        // A summary and a recorder have a tree each.
        let tables = 2 * tree as u64 + u64::from(has_other_names) * OTHER_NAMES_BYTES;
        let futures = rows.iter().map(|row| row.floors.most_open_futures).max().unwrap_or(0);
        let bookkeeping_bytes = tables.saturating_add(futures.saturating_mul(OPEN_FUTURE_BYTES));
        Self { piles, rows, bookkeeping_bytes }
    }

    pub(super) fn read(&self, pile: &Pile<'_>) -> Reading {
        let may_be_ours = pile.floor.resource == Resource::Heap
            && pile.owner().is_none()
            && pile.growth.bytes() < self.bookkeeping_bytes.saturating_add(MIN_BYTES / 2);
        match (pile.source, &pile.floor.detail) {
            _ if may_be_ours => Reading::Explained,
            (source, _) if source.manner() == Some(Manner::Resized) => resized(pile),
            (Source::Own(_) | Source::Caller(_), _) => Reading::Leak(Cause::Scopes),
            (Source::Outside(_), _) => Reading::Leak(Cause::OutsideScopes),
            (Source::Mapped, _) => Reading::Finding(FindingKind::MappedFile),
            (Source::Native, _) if is_within_host_pools(pile) => Reading::Explained,
            (Source::Native, _) => self.native(pile),
            (Source::OurShare, _) => Reading::Leak(Cause::BesideThePool),
            (Source::Level, Detail::Card(card)) => self.card(pile, card),
            (Source::Level, Detail::Resident(makeup)) => self.resident(pile, Some(makeup)),
            (Source::Level, _) if pile.floor.resource == Resource::Rss => self.resident(pile, None),
            (Source::Level, _) => self.total(pile),
        }
    }

    /// What the piles in `space` that `counts` accepts came to meanwhile.
    fn meanwhile(
        &self,
        pile: &Pile<'_>,
        space: (Resource, Option<&str>),
        counts: impl Fn(Source) -> bool,
    ) -> u64 {
        let others = self.piles.iter().filter(|other| {
            other.floor.space() == space
                && counts(other.source)
                && other.growth.overlaps(&pile.growth)
        });
        others.fold(0, |sum, other| sum.saturating_add(other.growth.bytes()))
    }

    /// The heap or a device as a whole, which counts only where the known owners cannot account for
    /// it: they are judged better one by one.
    fn total(&self, pile: &Pile<'_>) -> Reading {
        let floors = self.rows.iter().filter_map(|row| row.floors.of(pile.floor.space()));
        let holdings = floors.filter_map(Floor::owners).map(|owners| &owners.own);
        let around = pile.floor.owners().into_iter().flat_map(|it| [&it.caller, &it.outside]);
        let swings = holdings.chain(around).map(|it| it.swing_since(pile.growth.began_ns));
        // Many owners that share a leak may each have too little of it to be noticed.
        let swung = swings.filter(|&swing| swing > MIN_BYTES / 4).fold(0, u64::saturating_add);
        let piled = self.meanwhile(pile, pile.floor.space(), |it| it.manner().is_some());
        if swung.max(piled) >= pile.growth.bytes() / 2 {
            Reading::Explained
        } else {
            Reading::Leak(Cause::Unknown)
        }
    }

    /// How far Rust's heap rose meanwhile. `None` without heap figures.
    fn heap_rise(&self, pile: &Pile<'_>) -> Option<u64> {
        let heap = pile.row.floors.of((Resource::Heap, None))?;
        let owned = self.meanwhile(pile, heap.space(), |it| matches!(it, Source::Own(_)));
        Some(heap.level.rise_during(&pile.growth).max(owned))
    }

    fn native(&self, whole: &Pile<'_>) -> Reading {
        // A warm-up or a cache on the heap cannot explain a rise that goes on after it.
        let pile = &Pile { growth: whole.growth.later_half(), ..*whole };
        let on_heap =
            |counts: fn(Source) -> bool| self.meanwhile(pile, (Resource::Heap, None), counts);
        // The C library's headers and padding can be three times the size of tiny blocks.
        let small =
            on_heap(|it| matches!(it, Source::Own(Manner::Small) | Source::Outside(Manner::Small)));
        let overhead = |heap: u64| small.saturating_mul(4).saturating_add(heap / 64);
        match self.heap_rise(pile) {
            Some(heap) if overhead(heap) >= pile.growth.bytes() => Reading::Explained,
            Some(_) => Reading::Leak(Cause::NativeCode),
            None if whole.growth.bytes() < self.bookkeeping_bytes.saturating_add(MIN_BYTES) => {
                Reading::Explained
            }
            None => Reading::Leak(Cause::Unknown),
        }
    }

    fn resident(&self, pile: &Pile<'_>, makeup: Option<&Makeup>) -> Reading {
        let (half, heap) = (pile.growth.bytes() / 2, self.heap_rise(pile));
        if is_within_host_pools(pile) {
            let is_a_pools = |it: &&Pile<'_>| it.floor.device.as_deref().is_some_and(is_host_pool);
            let in_use =
                self.piles.iter().filter(is_a_pools).any(|it| it.growth.overlaps(&pile.growth));
            let retained = Reading::Finding(FindingKind::RetainedByTheAllocator);
            return if in_use { Reading::Explained } else { retained };
        }
        let native = self.meanwhile(pile, pile.floor.space(), |it| it == Source::Native);
        if heap.unwrap_or(0).saturating_add(native) >= half {
            return Reading::Explained;
        }
        let rose = |series: &Series| series.rise_during(&pile.growth) >= half;
        match makeup {
            Some(it) if rose(&it.retained) => Reading::Finding(FindingKind::RetainedByTheAllocator),
            Some(it) if !rose(&it.writable) => Reading::Finding(FindingKind::BufferBeingFilled),
            // The allocator keeps much of what the heap has passed through, and is seldom asked.
            Some(_) if heap_swing(pile) >= half => Reading::Explained,
            Some(_) if heap.is_some() => Reading::Leak(Cause::NativeCode),
            _ => Reading::Leak(Cause::Unknown),
        }
    }

    fn card(&self, pile: &Pile<'_>, card: &Card) -> Reading {
        let ours = self.meanwhile(pile, pile.floor.space(), |it| it == Source::OurShare);
        if ours >= pile.growth.bytes() / 2 {
            return Reading::Explained;
        }
        if card.ours.latest().is_some() || card.beside == Beside::Process {
            return Reading::Finding(FindingKind::AnotherTenant);
        }
        // Beside a pool, a verdict that may be unjust waits until the job is about to die.
        if card.beside == Beside::Nothing || pile.is_urgent() {
            Reading::Leak(Cause::ThisOrAnotherProcess)
        } else {
            Reading::Finding(FindingKind::CardFilling)
        }
    }
}

/// How far apart the heap's least and most have been at the calls that saw the pile.
fn heap_swing(pile: &Pile<'_>) -> u64 {
    pile.row.floors.of((Resource::Heap, None)).map_or(0, |heap| heap.level.swing_since(0))
}

/// Whether the native pools that probes read could hold most of a rise. A pool touches its pages
/// long after it reserves them, so they cannot be matched call by call.
fn is_within_host_pools(pile: &Pile<'_>) -> bool {
    let pools = pile.row.floors.iter().filter(|it| it.device.as_deref().is_some_and(is_host_pool));
    pools.fold(0_u64, |sum, pool| sum.saturating_add(pool.reserved)) > pile.growth.bytes() / 2
}

/// Buffers that are made larger at each call are a leak only once they threaten the limit.
fn resized(pile: &Pile<'_>) -> Reading {
    match (pile.floor.headroom, pile.owner()) {
        (Some(room), Some(_)) if room / 3 < pile.growth.bytes() => Reading::Leak(Cause::Scopes),
        (Some(room), None) if room / 3 < pile.growth.bytes() => Reading::Leak(Cause::OutsideScopes),
        _ => Reading::Finding(FindingKind::GrowingBuffers),
    }
}
