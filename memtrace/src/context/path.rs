//! Paths such as `train_step/forward`, interned so that a call allocates no text.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicUsize};

use triomphe::Arc;

use super::stock::{DeviceStocks, MAX_DEVICES, Stock};
use crate::base::sync::{Lock, cached};
use crate::base::thread::local;
use crate::model::held::{Held, HeldAtEntry};

/// Scopes below this depth share one path, which ends in [`TOO_DEEP`].
const MAX_DEPTH: usize = 32;
const TOO_DEEP: &str = "…";
/// Inside each path, the holder for the names that came too late to be interned.
const OTHER_NAMES: &str = "(other names)";

/// Interned paths are never freed, so there is a limit to them. Names that are made at run time
/// have an allowance of their own, and cannot use up the one for names in the source.
const MAX_INTERNED_BYTES: usize = 1 << 20;

const CACHE_SLOTS: usize = 128;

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

/// A scope's name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Name<'a> {
    /// Written in the source.
    Fixed(&'static str),
    MadeAtRunTime(&'a str),
}

impl<'a> Name<'a> {
    #[inline]
    #[expect(clippy::match_same_arms, reason = "their lifetimes differ")]
    pub(super) fn text(self) -> &'a str {
        match self {
            Self::Fixed(text) => text,
            Self::MadeAtRunTime(text) => text,
        }
    }
}

/// What has a line in the ledgers: an interned path, a label for memory that has none, or the part
/// of a path that one call stack allocated.
#[derive(Debug)]
pub(crate) struct Holder {
    index: usize,
    outer: Option<&'static Holder>,
    name: &'static str,
    text: &'static str,
    depth: usize,
    /// Of the first scope that had this path.
    source: Option<Source>,
    /// Whether no name in it was made at run time.
    pub(super) is_from_source: bool,
    /// Whether any path is inside it.
    pub(super) has_inner: AtomicBool,
    /// How many of its calls have ended with a census.
    pub(super) censuses: AtomicU8,
    /// For a part of the path `outer`, the return addresses, innermost first.
    calls: Option<&'static [usize]>,
    /// The bytes in live large blocks of the heap that this path, or one inside it, allocated.
    large_bytes: AtomicI64,
    /// What it holds itself. The ledgers have the same bytes, but behind locks. For the memory outside
    /// scopes, the small blocks are what remains of the process's once the paths have their samples.
    pub(crate) heap: Stock,
    /// Made when this path, or one inside it, first allocates on any device.
    devices: OnceLock<Box<DeviceStocks>>,
}

impl Holder {
    const fn labelled(index: usize, text: &'static str) -> Self {
        Self {
            index,
            outer: None,
            name: text,
            text,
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

    /// A new holder for the part of this path that `calls` allocate. It reads as the path does.
    pub(super) fn with_calls(&'static self, calls: &'static [usize]) -> Self {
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

    pub(crate) fn source(&self) -> Option<Source> {
        self.source
    }

    #[inline]
    pub(crate) fn large_bytes(&self) -> u64 {
        self.large_bytes.load(Relaxed).max(0) as u64
    }

    /// Counts a block on a CUDA device or the heap in, or out if `bytes` is negative.
    #[inline]
    pub(super) fn add_block(&self, ordinal: Option<usize>, bytes: i64) {
        let Some(ordinal) = ordinal else { return self.heap.add_block(bytes) };
        if self.devices.get().is_none() {
            for holder in std::iter::successors(Some(self), |holder| holder.outer) {
                cached(&holder.devices, Box::default);
            }
        }
        self.devices.get().inspect(|stocks| stocks.add_block(ordinal, bytes));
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

    pub(super) fn held_on_all_devices(&self) -> Held {
        let each = self.devices.get().into_iter().flat_map(|stocks| stocks.read_all());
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
        HeldAtEntry { own: of(Some(self)), caller: of(self.outer), outside: of(Some(&OUTSIDE)) }
    }

    #[inline]
    pub(crate) fn add_large_bytes(&self, bytes: i64) {
        let innermost = Some(self).filter(|holder| holder.depth > 0);
        for holder in std::iter::successors(innermost, |holder| holder.outer) {
            holder.large_bytes.fetch_add(bytes, Relaxed);
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Path {
    holder: &'static Holder,
    /// `Some` past the limit, where a path reads the same but shares its holder with others.
    uninterned: Option<Arc<Uninterned>>,
}

#[derive(Debug)]
struct Uninterned {
    text: String,
    depth: usize,
}

#[derive(Default)]
struct Interner {
    by_outer_and_name: BTreeMap<(usize, &'static str), &'static Holder>,
    source_bytes: usize,
    run_time_bytes: usize,
}

static INTERNER: Lock<Interner> =
    Lock::new(Interner { by_outer_and_name: BTreeMap::new(), source_bytes: 0, run_time_bytes: 0 });

fn address(holder: Option<&Holder>) -> usize {
    holder.map_or(0, |holder| ptr::from_ref(holder).addr())
}

/// The empty path.
impl Default for Path {
    fn default() -> Self {
        Self::interned(&OUTSIDE)
    }
}

impl Path {
    #[inline]
    pub(super) fn interned(holder: &'static Holder) -> Self {
        Self { holder, uninterned: None }
    }

    /// Turns one interned path into another, which is cheaper than dropping it.
    #[inline]
    pub(super) fn set_holder(&mut self, holder: &'static Holder) {
        debug_assert!(self.uninterned.is_none());
        self.holder = holder;
    }

    /// The path of a scope named `name` inside `outer`.
    #[inline(always)]
    pub(super) fn of(outer: Option<&Self>, name: Name<'_>, source: Source) -> Self {
        let name = match outer {
            Some(outer) if outer.depth() == MAX_DEPTH => Name::Fixed(TOO_DEEP),
            _ => name,
        };
        let holder = match outer {
            Some(Self { uninterned: Some(_), .. }) => None,
            _ => look_up(outer.map(|outer| outer.holder), name, source),
        };
        holder.map_or_else(|| Self::uninterned(outer, name.text()), Self::interned)
    }

    #[cold]
    fn uninterned(outer: Option<&Self>, name: &str) -> Self {
        let holder = match outer {
            Some(Self { holder, uninterned: Some(_) }) => holder,
            _ => INTERNER.lock().other_names_in(outer.map(|outer| outer.holder)),
        };
        let text = join(outer.map(Self::text), name);
        let depth = outer.map_or(0, Self::depth) + 1;
        Self { holder, uninterned: Some(Arc::new(Uninterned { text, depth })) }
    }

    fn text(&self) -> &str {
        self.uninterned.as_ref().map_or(self.holder.text, |path| &path.text)
    }

    #[inline]
    fn depth(&self) -> usize {
        self.uninterned.as_ref().map_or(self.holder.depth, |path| path.depth)
    }

    /// Whether its last name is `name`.
    #[inline(never)]
    pub(super) fn ends_with(&self, name: &str) -> bool {
        self.text().strip_suffix(name).is_some_and(|outer| outer.is_empty() || outer.ends_with('/'))
    }

    /// Whether calls further in can only have this same path.
    #[inline]
    pub(super) fn is_too_deep(&self) -> bool {
        self.depth() > MAX_DEPTH
    }

    #[inline]
    pub(crate) fn to_text(&self) -> Cow<'static, str> {
        match &self.uninterned {
            None => Cow::Borrowed(self.holder.text),
            Some(path) => Cow::Owned(path.text.clone()),
        }
    }

    /// `name`, interned if it is this path's last, so that its copies allocate nothing.
    #[inline]
    pub(crate) fn interned_name(&self, name: Cow<'static, str>) -> Cow<'static, str> {
        match name {
            Cow::Owned(name) if name == self.holder.name => Cow::Borrowed(self.holder.name),
            name => name,
        }
    }

    /// Who holds the blocks that this path allocates.
    #[inline]
    pub(crate) fn holder(&self) -> &'static Holder {
        self.holder
    }

    /// Its holder, unless it shares that with other paths.
    #[inline]
    pub(crate) fn own_holder(&self) -> Option<&'static Holder> {
        self.uninterned.is_none().then_some(self.holder)
    }
}

fn join(outer: Option<&str>, name: &str) -> String {
    outer.map_or_else(|| name.to_owned(), |outer| format!("{outer}/{name}"))
}

thread_local! {
    static CACHE: [Cell<Option<&'static Holder>>; CACHE_SLOTS] =
        const { [const { Cell::new(None) }; CACHE_SLOTS] };
}

#[inline(always)]
fn look_up(
    outer: Option<&'static Holder>,
    name: Name<'_>,
    source: Source,
) -> Option<&'static Holder> {
    look_up_cached(outer, name).map_or_else(
        |slot| {
            intern(outer, name, source)
                .inspect(|&it| local(&CACHE, |cache| cache[slot].set(Some(it))))
        },
        Some,
    )
}

/// The holder, if this thread has lately met it, or else the slot of the cache that it belongs in.
#[inline(always)]
pub(super) fn look_up_cached(
    outer: Option<&Holder>,
    name: Name<'_>,
) -> Result<&'static Holder, usize> {
    let key = match name {
        Name::Fixed(name) => name.as_ptr().addr(),
        Name::MadeAtRunTime(name) => {
            name.bytes().fold(0_usize, |key, byte| key.rotate_left(7) ^ usize::from(byte))
        }
    };
    // Fibonacci hashing: the top bits of the product depend on all the bits of the key.
    let hash = ((key ^ address(outer)) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let slot = (hash >> (u64::BITS - CACHE_SLOTS.ilog2())) as usize;
    let is_it = |holder: &&Holder| {
        address(holder.outer) == address(outer)
            && (ptr::eq(holder.name, name.text()) || holder.name == name.text())
    };
    local(&CACHE, |cache| cache[slot].get()).filter(is_it).ok_or(slot)
}

#[cold]
fn intern(
    outer: Option<&'static Holder>,
    name: Name<'_>,
    source: Source,
) -> Option<&'static Holder> {
    let mut interner = INTERNER.lock();
    if let Some(holder) = interner.find(outer, name.text()) {
        return Some(holder);
    }
    let is_from_source =
        matches!(name, Name::Fixed(_)) && outer.is_none_or(|outer| outer.is_from_source);
    let used =
        if is_from_source { &mut interner.source_bytes } else { &mut interner.run_time_bytes };
    if *used > MAX_INTERNED_BYTES {
        return None;
    }
    *used +=
        outer.map_or(0, |outer| outer.text.len()) + name.text().len() + 2 * size_of::<Holder>();
    Some(interner.insert(outer, name, Some(source), is_from_source))
}

impl Interner {
    fn find(&self, outer: Option<&Holder>, name: &str) -> Option<&'static Holder> {
        let known: &BTreeMap<(usize, &str), _> = &self.by_outer_and_name;
        known.get(&(address(outer), name)).copied()
    }

    /// There is at most one for each interned path, so these need no allowance.
    fn other_names_in(&mut self, outer: Option<&'static Holder>) -> &'static Holder {
        self.find(outer, OTHER_NAMES)
            .unwrap_or_else(|| self.insert(outer, Name::Fixed(OTHER_NAMES), None, false))
    }

    fn insert(
        &mut self,
        outer: Option<&'static Holder>,
        name: Name<'_>,
        source: Option<Source>,
        is_from_source: bool,
    ) -> &'static Holder {
        let text: &str =
            Box::leak(join(outer.map(|outer| outer.text), name.text()).into_boxed_str());
        let name = match name {
            Name::Fixed(name) => name,
            Name::MadeAtRunTime(name) => &text[text.len() - name.len()..],
        };
        outer.inspect(|outer| outer.has_inner.store(true, Relaxed));
        let depth = outer.map_or(0, |outer| outer.depth) + 1;
        let labelled = Holder::labelled(NEXT_INDEX.fetch_add(1, Relaxed), text);
        let holder = Holder { outer, name, depth, source, is_from_source, ..labelled };
        let holder = Box::leak(Box::new(holder));
        self.by_outer_and_name.insert((address(outer), name), holder);
        holder
    }
}

/// Visits every interned path. No scope can get a new one meanwhile.
pub(super) fn for_each(visit: impl FnMut(&'static Holder)) {
    INTERNER.lock().by_outer_and_name.values().copied().for_each(visit);
}

/// The bytes in live large blocks of the heap, for each path that has any.
pub(crate) fn large_bytes_by_path() -> BTreeMap<String, u64> {
    let mut live = BTreeMap::new();
    for holder in INTERNER.lock().by_outer_and_name.values() {
        // A name with a slash in it can give two paths the same text.
        match holder.large_bytes() {
            0 => {}
            bytes => *live.entry(holder.text.to_owned()).or_default() += bytes,
        }
    }
    live
}
