//! Spaces of the program's own.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memtrace_core::base::env;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::{Lock, cached};
use memtrace_core::base::warning::{Warning, warn_once};
use memtrace_core::context::blocks::{Block, Blocks};
use memtrace_core::context::ledger::LedgerWatch;
use memtrace_core::context::{Ledger, refusal};
use memtrace_format::holdings::{Holdings, Limit, LimitKind};
use memtrace_format::report::{DeviceReport, VramSource};
use memtrace_format::space::{Resource, SpaceId};
use memtrace_format::units::{Printable, shortened};

const MAX_SPACES: usize = 64;
const MAX_NAME_BYTES: usize = 256;
const UNKNOWN: u64 = u64::MAX;

/// Filled from the start.
static SPACES: [OnceLock<Box<Shared>>; MAX_SPACES] = [const { OnceLock::new() }; MAX_SPACES];

/// A place where blocks live that memtrace cannot see into by itself: a paged KV cache, an arena, a
/// framework's cache.
///
/// Tell it of each block, and the block belongs to the scope that allocated it. The space then has a
/// peak with owners, verdicts on leaks, and a report when it runs out, as the heap has. Every command
/// reads it. In JSON its `resource` is `space`, and its name is the `device`.
///
/// ```
/// let cache = memtrace::Space::new("kv-cache").with_total(64 << 20);
///
/// let ((), report) = memtrace::measure("prefill", || {
///     cache.allocated(0, 16 << 20); // any number that tells the block from the others
///     cache.allocated(1, 16 << 20);
///     cache.freed(0);
/// });
/// assert_eq!(report.devices[0].vram_peak_pct(), Some(50.0));
/// ```
///
/// A space lasts as long as the process, and all with one name are the same. There can be 64, and a
/// block can have 64 TiB. A mistake gets one warning and harms nothing: a free of an unknown address
/// is ignored, and a second block at one address takes the place of the first.
#[derive(Clone, Debug)]
pub struct Space(Option<&'static Shared>);

#[derive(Debug)]
struct Shared {
    ledger: &'static Ledger,
    blocks: Blocks,
    total: AtomicU64,
    reserved: AtomicU64,
    inside: Lock<Option<String>>,
    unknown_address: Warning,
    repeated_address: Warning,
}

impl Space {
    /// The space with this name.
    pub fn new(name: impl AsRef<str>) -> Self {
        let _unmetered = Unmetered::begin();
        if env::is_off() {
            return Self(None);
        }
        let id = SpaceId::new(Resource::Space, Some(&shortened(name.as_ref(), MAX_NAME_BYTES)));
        let made = |slot: &'static OnceLock<_>| {
            let known =
                slot.get().or_else(|| Ledger::of(&id).map(|it| cached(slot, || Shared::new(it))));
            known.map(Box::as_ref)
        };
        let shared = SPACES.iter().map_while(made).find(|shared| *shared.ledger.space() == id);
        if shared.is_none() {
            warn_once!("ignoring the space {}: there are {MAX_SPACES} already", id.label());
        }
        Self(shared)
    }

    /// Sets its capacity, which is its limit.
    #[must_use]
    pub fn with_total(self, bytes: u64) -> Self {
        self.0.inspect(|shared| shared.total.store(bytes, Relaxed));
        self
    }

    /// Names the space that it is carved from, such as `cuda:0` or `heap`. The two are never added up.
    #[must_use]
    pub fn inside(self, name: impl AsRef<str>) -> Self {
        let _unmetered = Unmetered::begin();
        let name = shortened(name.as_ref(), MAX_NAME_BYTES).into_owned();
        self.0.inspect(|shared| *shared.inside.lock() = Some(name));
        self
    }

    /// Says that the calling thread has been given a block.
    #[inline]
    pub fn allocated(&self, address: u64, bytes: u64) {
        let Some(shared @ Shared { ledger, blocks, .. }) = self.0 else { return };
        if bytes > Block::MAX_BYTES {
            return warn_once!("{}: ignoring a block of over 64 TiB", ledger.space().label());
        }
        // First, so that the two never make a peak together.
        if let Some(first) = blocks.remove(address) {
            first.freed(ledger);
            shared.warn(
                &shared.repeated_address,
                "was allocated twice, and the first block is taken as freed",
                address,
            );
        }
        match blocks.insert(address, Block::allocated(ledger, bytes, 0)) {
            Ok(None) => refusal::note_success(ledger),
            Ok(Some(block)) | Err(block) => block.freed(ledger),
        }
    }

    /// Says that a block has been given back, on any thread.
    #[inline]
    pub fn freed(&self, address: u64) {
        let Some(shared) = self.0 else { return };
        match shared.blocks.remove(address) {
            Some(block) => block.freed(shared.ledger),
            None => shared.warn(
                &shared.unknown_address,
                "is freed but was not allocated, and is ignored",
                address,
            ),
        }
    }

    /// Says that the calling thread has asked for a block in vain.
    pub fn refused(&self, bytes: u64) {
        self.0.inspect(|shared| refusal::report(shared.ledger, bytes));
    }

    /// Says how much the space has taken from elsewhere, in use or not.
    pub fn set_reserved(&self, bytes: u64) {
        self.0.inspect(|shared| shared.reserved.store(bytes, Relaxed));
    }
}

fn all() -> impl Iterator<Item = &'static Shared> {
    SPACES.iter().map_while(|slot| slot.get().map(Box::as_ref))
}

fn known(figure: &AtomicU64) -> Option<u64> {
    Some(figure.load(Relaxed)).filter(|&bytes| bytes != UNKNOWN)
}

impl Shared {
    fn new(ledger: &'static Ledger) -> Box<Self> {
        let (blocks, inside, unknown_address, repeated_address) = Default::default();
        let [total, reserved] = [UNKNOWN; 2].map(AtomicU64::new);
        Box::new(Self {
            ledger,
            blocks,
            total,
            reserved,
            inside,
            unknown_address,
            repeated_address,
        })
    }

    fn name(&self) -> &str {
        self.ledger.space().device.as_deref().unwrap_or_default()
    }

    #[cold]
    fn warn(&self, warning: &Warning, mistake: &str, address: u64) {
        let _unmetered = Unmetered::begin();
        warning
            .give(format_args!("{}: the address {address:#x} {mistake}", Printable(self.name())));
    }
}

/// Gives the holdings of a program's space its limit, its reserve and its place.
pub(super) fn describe(holdings: &mut Holdings, ledger: &Ledger) {
    if let Some(shared) = all().find(|shared| std::ptr::eq(shared.ledger, ledger)) {
        holdings.limit = known(&shared.total).map(|bytes| Limit { bytes, kind: LimitKind::Space });
        holdings.beside.pool_cache_bytes =
            known(&shared.reserved).map(|it| it.saturating_sub(holdings.bytes));
        holdings.inside.clone_from(&shared.inside.lock());
    }
}

/// The program's spaces over one scope.
#[derive(Debug)]
pub(crate) struct SpaceWindows(Vec<LedgerWatch>);

impl SpaceWindows {
    pub(crate) fn open() -> Self {
        Self(all().map(|shared| shared.ledger.watch()).collect())
    }

    pub(crate) fn close(self) -> impl Iterator<Item = DeviceReport> {
        let mut watches = self.0.into_iter();
        all().map(move |shared| {
            let (ledger, current) = (shared.ledger, shared.ledger.level());
            // One that was made inside the scope has no watch.
            let (entry, peak) = watches
                .next()
                .map_or_else(|| (0, ledger.peak()), |it| (it.level_at_start(), it.highest()));
            let mut report = DeviceReport::of_peak(
                shared.name().to_owned(),
                VramSource::Space,
                known(&shared.total),
                peak,
            );
            (report.vram_reserved_bytes, report.vram_peak_exact) = (known(&shared.reserved), true);
            (report.vram_current_bytes, report.vram_delta_bytes) =
                (Some(current), current.checked_signed_diff(entry));

            report
        })
    }
}
