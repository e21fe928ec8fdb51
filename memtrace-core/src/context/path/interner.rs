//! One holder for each path, in a bounded table with a cache for each thread.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr;

use super::holder::{Holder, Source, Spelling};
use crate::base::local::local;
use crate::base::sync::Lock;
use memtrace_format::self_type;

/// Inside each path, the holder for the names that came too late to be interned.
const OTHER_NAMES: &str = "(other names)";

/// Interned paths are never freed, so there is a limit to them. Names that are made at run time
/// have an allowance of their own, and cannot use up the one for names in the source.
const MAX_INTERNED_BYTES: usize = 1 << 20;

const CACHE_SLOTS: usize = 128;

/// A scope's name.
#[derive(Clone, Copy, Debug)]
pub enum Name<'a> {
    /// Written in the source.
    Fixed(&'static str),
    /// A function's, in an `impl` of the type with this path.
    Method {
        /// The function's name.
        name: &'static str,
        /// The type's path.
        self_type: &'static str,
    },
    /// The value of an expression.
    MadeAtRunTime(&'a str),
}

impl<'a> Name<'a> {
    #[inline]
    #[expect(clippy::match_same_arms, reason = "their lifetimes differ")]
    pub(in crate::context) fn text(self) -> &'a str {
        match self {
            Self::Fixed(text) | Self::Method { name: text, .. } => text,
            Self::MadeAtRunTime(text) => text,
        }
    }

    #[inline]
    fn self_type(self) -> Option<&'static str> {
        match self {
            Self::Method { self_type, .. } => Some(self_type),
            Self::Fixed(_) | Self::MadeAtRunTime(_) => None,
        }
    }
}

#[derive(Default)]
struct Interner {
    by_outer_and_name: BTreeMap<(usize, &'static str), &'static Holder>,
    source_bytes: usize,
    run_time_bytes: usize,
}

static INTERNER: Lock<Interner> =
    Lock::new(Interner { by_outer_and_name: BTreeMap::new(), source_bytes: 0, run_time_bytes: 0 });

#[inline]
fn address(holder: Option<&Holder>) -> usize {
    holder.map_or(0, |holder| ptr::from_ref(holder).addr())
}

pub(super) fn join(outer: Option<&str>, name: &str) -> String {
    outer.map_or_else(|| name.to_owned(), |outer| format!("{outer}/{name}"))
}

thread_local! {
    static CACHE: [Cell<Option<&'static Holder>>; CACHE_SLOTS] =
        const { [const { Cell::new(None) }; CACHE_SLOTS] };
}

#[inline(always)]
pub(super) fn look_up(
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
pub(in crate::context) fn look_up_cached(
    outer: Option<&Holder>,
    name: Name<'_>,
) -> Result<&'static Holder, usize> {
    let key = match name {
        Name::Fixed(name) => name.as_ptr().addr(),
        Name::Method { name, self_type } => name.as_ptr().addr() ^ self_type.as_ptr().addr() << 1,
        Name::MadeAtRunTime(name) => {
            name.bytes().fold(0_usize, |key, byte| key.rotate_left(7) ^ usize::from(byte))
        }
    };
    // Fibonacci hashing: the top bits of the product depend on all the bits of the key.
    let hash = ((key ^ address(outer)) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let slot = (hash >> (u64::BITS - CACHE_SLOTS.ilog2())) as usize;
    let is_it = |holder: &&Holder| {
        address(holder.outer) == address(outer) && holder.is_named(name.text(), name.self_type())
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
    // The first method to come keeps the bare name, so that a program with no two alike has the
    // paths that its events have. The analysis gives that one its type as well.
    let types = name.self_type().into_iter().flat_map(|path| [self_type::short(path), path]);
    let qualified = types.map(|prefix| format!("{prefix}::{}", name.text()));
    let mut last_part = name.text().to_owned();
    for next in qualified.map(Some).chain([None]) {
        match (interner.find(outer, &last_part), next) {
            (None, _) => break,
            (Some(taken), Some(next)) if !taken.is_named(name.text(), name.self_type()) => {
                last_part = next;
            }
            (Some(holder), _) => return Some(holder),
        }
    }
    let is_from_source =
        !matches!(name, Name::MadeAtRunTime(_)) && outer.is_none_or(|outer| outer.is_from_source);
    let used =
        if is_from_source { &mut interner.source_bytes } else { &mut interner.run_time_bytes };
    if *used > MAX_INTERNED_BYTES {
        return None;
    }
    *used += outer.map_or(0, |outer| outer.text.len()) + last_part.len() + 2 * size_of::<Holder>();
    Some(interner.insert(outer, (name, &last_part), Some(source), is_from_source))
}

/// There is at most one for each interned path, so these need no allowance.
pub(super) fn other_names_in(outer: Option<&'static Holder>) -> &'static Holder {
    let mut interner = INTERNER.lock();
    let known = interner.find(outer, OTHER_NAMES);
    known.unwrap_or_else(|| {
        interner.insert(outer, (Name::Fixed(OTHER_NAMES), OTHER_NAMES), None, false)
    })
}

impl Interner {
    fn find(&self, outer: Option<&Holder>, name: &str) -> Option<&'static Holder> {
        let known: &BTreeMap<(usize, &str), _> = &self.by_outer_and_name;
        known.get(&(address(outer), name)).copied()
    }

    fn insert(
        &mut self,
        outer: Option<&'static Holder>,
        (name, last_part): (Name<'_>, &str),
        source: Option<Source>,
        is_from_source: bool,
    ) -> &'static Holder {
        let leak = |outer, name| &*Box::leak(join(outer, name).into_boxed_str());
        let text = leak(outer.map(|outer| outer.text), last_part);
        let last_part = &text[text.len() - last_part.len()..];
        let is_qualified = last_part != name.text();
        let bare_text = if is_qualified || outer.is_some_and(|it| it.bare_path().is_some()) {
            leak(outer.map(|outer| outer.bare_text), name.text())
        } else {
            text
        };
        let self_type = name.self_type();
        let name = match name {
            Name::Fixed(name) | Name::Method { name, .. } => name,
            Name::MadeAtRunTime(_) => last_part,
        };
        let spelling = Spelling { name, self_type, is_qualified, text, bare_text };
        let holder = Box::leak(Box::new(Holder::inside(outer, spelling, source, is_from_source)));
        self.by_outer_and_name.insert((address(outer), last_part), holder);
        holder
    }
}

/// Visits every interned path. No scope can get a new one meanwhile.
pub(in crate::context) fn for_each(visit: impl FnMut(&'static Holder)) {
    INTERNER.lock().by_outer_and_name.values().copied().for_each(visit);
}

/// The bytes in live large blocks of the heap, for each path that has any.
pub fn large_bytes_by_path() -> BTreeMap<String, u64> {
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
