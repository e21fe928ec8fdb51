//! What has a line in the ledgers, and its counters that a scope reads without a lock.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicUsize};

use crate::base::sync::cached;
use crate::context::stock::{DeviceStocks, MAX_DEVICES, Stock};
use crate::model::held::{Held, HeldAtEntry};

/// The holder of blocks that were allocated outside every scope. Its path is empty.
pub(crate) static OUTSIDE: Holder = Holder::labelled(0, "");
/// The holder of device memory that was in use before the listener could hear.
pub(crate) static BEFORE_LISTENING: Holder = Holder::labelled(1, "(before listening)");
/// The holder of the memory of CUDA graphs, which the driver allocates by itself.
pub(crate) static GRAPHS: Holder = Holder::labelled(2, "(CUDA graphs)");
static NEXT_INDEX: AtomicUsize = AtomicUsize::new(3);

/// Where a scope is written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Source {
    pub(crate) file: &'static str,
    pub(crate) line: u32,
}

/// How a path is written. [`Holder`] says what each is.
pub(super) struct Spelling {
    pub(super) name: &'static str,
    pub(super) self_type: Option<&'static str>,
    pub(super) is_qualified: bool,
    pub(super) text: &'static str,
    pub(super) bare_text: &'static str,
}

/// What has a line in the ledgers: an interned path, a label for memory that has none, or the part
/// of a path that one call stack allocated.
#[derive(Debug)]
pub(crate) struct Holder {
    index: usize,
    pub(super) outer: Option<&'static Holder>,
    pub(super) name: &'static str,
    /// Of the first scope that had this path, if that was a method.
    pub(super) self_type: Option<&'static str>,
    /// Whether `text` ends in `Type::name`, because another type's method had the name first.
    pub(super) is_qualified: bool,
    pub(super) text: &'static str,
    /// `text` without any type in it, as the event has the path.
    pub(super) bare_text: &'static str,
    pub(super) depth: usize,
    /// Of the first scope that had this path.
    source: Option<Source>,
    /// Whether no name in it was made at run time.
    pub(in crate::context) is_from_source: bool,
    /// Whether any path is inside it.
    pub(in crate::context) has_inner: AtomicBool,
    /// How many of its calls have ended with a census.
    pub(in crate::context) censuses: AtomicU8,
    /// For a part of the path `outer`, the return addresses, innermost first.
    calls: Option<&'static [usize]>,
    /// The bytes in live large blocks of the heap that this path, or one inside it, allocated.
    large_bytes: AtomicI64,
    /// What it holds itself. The ledgers have the same bytes, but behind locks. For the memory outside
    /// scopes, the small blocks are what remains of the process's once the paths have their samples.
    pub(crate) heap: Stock,
    /// Made when this path, or one inside it, first allocates on any device.
    devices: OnceLock<DeviceStocks>,
}

impl Holder {
    const fn labelled(index: usize, text: &'static str) -> Self {
        Self {
            index,
            outer: None,
            name: text,
            self_type: None,
            is_qualified: false,
            text,
            bare_text: text,
            depth: 0,
            source: None,
            is_from_source: true,
            has_inner: AtomicBool::new(false),
            censuses: AtomicU8::new(0),
            calls: None,
            large_bytes: AtomicI64::new(0),
            heap: Stock::new(),
            devices: OnceLock::new(),
        }
    }

    /// A new holder for a path inside `outer`.
    pub(super) fn inside(
        outer: Option<&'static Self>,
        Spelling { name, self_type, is_qualified, text, bare_text }: Spelling,
        source: Option<Source>,
        is_from_source: bool,
    ) -> Self {
        outer.inspect(|outer| outer.has_inner.store(true, Relaxed));
        let depth = outer.map_or(0, |outer| outer.depth) + 1;
        let labelled = Self::labelled(NEXT_INDEX.fetch_add(1, Relaxed), text);
        Self {
            outer,
            name,
            self_type,
            is_qualified,
            bare_text,
            depth,
            source,
            is_from_source,
            ..labelled
        }
    }

    /// A new holder for the part of this path that `calls` allocate. It reads as the path does.
    pub(in crate::context) fn with_calls(&'static self, calls: &'static [usize]) -> Self {
        let labelled = Self::labelled(NEXT_INDEX.fetch_add(1, Relaxed), self.text);
        Self { outer: Some(self), source: self.source, calls: Some(calls), ..labelled }
    }

    pub(crate) fn calls(&self) -> Option<&'static [usize]> {
        self.calls
    }

    /// The holder of its whole path, which has the path's counters.
    #[inline]
    pub(crate) fn of_path(&self) -> &Self {
        self.calls.and(self.outer).unwrap_or(self)
    }

    /// Holders are numbered from 0 without gaps.
    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    pub(crate) fn path(&self) -> &'static str {
        self.text
    }

    /// The path without the types in it, if it has any.
    #[inline]
    pub(crate) fn bare_path(&self) -> Option<&'static str> {
        (self.bare_text.len() != self.text.len()).then_some(self.bare_text)
    }

    #[inline]
    pub(crate) fn self_type(&self) -> Option<&'static str> {
        self.self_type
    }

    /// Whether a scope with this name, inside [`outer`](Self::outer), has this path. A method shares
    /// one with a namesake that is no method.
    #[inline(always)]
    pub(super) fn is_named(&self, name: &str, self_type: Option<&str>) -> bool {
        let is_same = |ours: &str, theirs: &str| std::ptr::eq(ours, theirs) || ours == theirs;
        is_same(self.name, name)
            && (self.self_type.zip(self_type))
                .map_or(!self.is_qualified, |(ours, theirs)| is_same(ours, theirs))
    }

    pub(crate) fn source(&self) -> Option<Source> {
        self.source
    }

    #[inline]
    pub(crate) fn large_bytes(&self) -> u64 {
        self.large_bytes.load(Relaxed).max(0) as u64
    }

    /// Counts a block on a CUDA device or the heap in, or out if `bytes` is negative.
    #[inline]
    pub(in crate::context) fn add_block(&self, ordinal: Option<usize>, bytes: i64) {
        let Some(ordinal) = ordinal else { return self.heap.add_block(bytes) };
        if self.devices.get().is_none() {
            self.make_device_stocks();
        }
        self.devices.get().inspect(|stocks| stocks.add_block(ordinal, bytes));
    }

    /// Without memory for them, a block goes uncounted here.
    #[cold]
    fn make_device_stocks(&self) {
        let enclosing = std::iter::successors(Some(self), |holder| holder.outer);
        for holder in enclosing.filter(|holder| !holder.has_used_a_device()) {
            let Some(stocks) = DeviceStocks::try_new() else { return };
            cached(&holder.devices, || stocks);
        }
    }

    /// Whether this path, or one inside it, has ever allocated on a device.
    #[inline]
    pub(crate) fn has_used_a_device(&self) -> bool {
        self.devices.get().is_some()
    }

    #[inline]
    pub(crate) fn held_on_heap(&self) -> HeldAtEntry {
        self.held(|holder| Some(holder.heap.read()))
    }

    pub(in crate::context) fn held_on_all_devices(&self) -> Held {
        let each = self.devices.get().into_iter().flat_map(DeviceStocks::read_all);
        each.fold(Held::default(), |sum, held| Held {
            large_bytes: sum.large_bytes + held.large_bytes,
            blocks: sum.blocks + held.blocks,
            small_bytes: sum.small_bytes + held.small_bytes,
        })
    }

    pub(crate) fn held_on_device(&self, ordinal: usize) -> Option<HeldAtEntry> {
        (ordinal < MAX_DEVICES).then(|| self.held(|it| Some(it.devices.get()?.read(ordinal))))
    }

    #[inline]
    fn held(&self, read: impl Fn(&Self) -> Option<Held>) -> HeldAtEntry {
        let of = |holder: Option<&Self>| holder.and_then(&read).unwrap_or_default();
        let (own, caller, outside) = (of(Some(self)), of(self.outer), of(Some(&OUTSIDE)));
        HeldAtEntry { own, caller, outside, open_futures: 0 }
    }

    #[inline]
    pub(crate) fn add_large_bytes(&self, bytes: i64) {
        let innermost = Some(self).filter(|holder| holder.depth > 0);
        for holder in std::iter::successors(innermost, |holder| holder.outer) {
            holder.large_bytes.fetch_add(bytes, Relaxed);
        }
    }
}
