//! Paths such as `train_step/forward`, interned so that a call allocates no text.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;

use crate::base::sync::Lock;
use crate::meter::heap::{self, Live};
use crate::model::report::Report;

/// Scopes below this depth share one path, which ends in [`TOO_DEEP`].
const MAX_DEPTH: usize = 32;
const TOO_DEEP: &str = "…";

/// Interned paths are never freed, so there is a limit to them. Names that are made at run time
/// have an allowance of their own, and cannot use up the one for names in the source.
const MAX_INTERNED_BYTES: usize = 1 << 20;

const CACHE_SLOTS: usize = 128;

#[derive(Debug)]
pub(super) struct Interned {
    parent: Option<&'static Interned>,
    name: &'static str,
    text: &'static str,
    depth: usize,
    /// Whether no name in it was made at run time.
    is_from_source: bool,
    live: Live,
}

#[derive(Clone, Debug)]
pub(super) enum Path {
    Interned(&'static Interned),
    /// Past the limit. It reads the same, but its blocks are live under the path around it.
    Transient(Arc<Transient>),
}

#[derive(Debug)]
pub(super) struct Transient {
    text: String,
    depth: usize,
    live: Option<&'static Live>,
}

/// Where the large blocks that a path allocates are counted while they live.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counted {
    pub(super) under: Option<&'static Live>,
    is_own: bool,
}

impl Counted {
    /// The path's own live bytes, if it has a count of its own.
    #[inline]
    pub(super) fn live_bytes(self) -> Option<u64> {
        Some(self.under.filter(|_| self.is_own && heap::is_installed())?.bytes())
    }
}

#[derive(Default)]
struct Interner {
    by_parent_and_name: BTreeMap<(usize, &'static str), &'static Interned>,
    source_bytes: usize,
    run_time_bytes: usize,
}

static INTERNER: Lock<Interner> =
    Lock::new(Interner { by_parent_and_name: BTreeMap::new(), source_bytes: 0, run_time_bytes: 0 });

fn address(path: Option<&Interned>) -> usize {
    path.map_or(0, |path| ptr::from_ref(path).addr())
}

impl Path {
    /// The path of a scope named `name` inside `parent`. A borrowed name is one from the source.
    #[inline(always)]
    #[expect(clippy::ptr_arg, reason = "whether the name is borrowed matters")]
    pub(super) fn of(parent: Option<&Self>, name: &Cow<'static, str>) -> Self {
        let name = match parent {
            Some(parent) if parent.depth() == MAX_DEPTH => &Cow::Borrowed(TOO_DEEP),
            _ => name,
        };
        let interned = match parent {
            None => look_up(None, name),
            Some(Self::Interned(parent)) => look_up(Some(parent), name),
            Some(Self::Transient(_)) => None,
        };
        interned.map_or_else(|| Self::transient(parent, name), Self::Interned)
    }

    #[cold]
    fn transient(parent: Option<&Self>, name: &str) -> Self {
        Self::Transient(Arc::new(Transient {
            text: join(parent.map(Self::text).as_deref(), name),
            depth: parent.map_or(0, Self::depth) + 1,
            live: parent.and_then(|parent| parent.counted().under),
        }))
    }

    #[inline]
    pub(super) fn text(&self) -> Cow<'static, str> {
        match self {
            Self::Interned(path) => Cow::Borrowed(path.text),
            Self::Transient(path) => Cow::Owned(path.text.clone()),
        }
    }

    /// Sets the report's path, and interns its name too, so that its copies allocate nothing.
    #[inline(always)]
    pub(super) fn write_to(&self, report: &mut Report) {
        match self {
            Self::Interned(path) => {
                report.path = Cow::Borrowed(path.text);
                if matches!(&report.scope, Cow::Owned(name) if name == path.name) {
                    report.scope = Cow::Borrowed(path.name);
                }
            }
            Self::Transient(_) => report.path = self.text(),
        }
    }

    #[inline]
    fn depth(&self) -> usize {
        match self {
            Self::Interned(path) => path.depth,
            Self::Transient(path) => path.depth,
        }
    }

    #[inline]
    pub(super) fn counted(&self) -> Counted {
        match self {
            Self::Interned(path) => Counted { under: Some(&path.live), is_own: true },
            Self::Transient(path) => Counted { under: path.live, is_own: false },
        }
    }

    /// Tells interned paths apart. All others share 0.
    pub(super) fn key(&self) -> usize {
        match self {
            Self::Interned(path) => address(Some(path)),
            Self::Transient(_) => 0,
        }
    }

    /// Whether calls further in can only have this same path.
    pub(super) fn is_too_deep(&self) -> bool {
        self.depth() > MAX_DEPTH
    }
}

fn join(parent: Option<&str>, name: &str) -> String {
    parent.map_or_else(|| name.to_owned(), |parent| format!("{parent}/{name}"))
}

#[inline(always)]
#[expect(clippy::ptr_arg, reason = "whether the name is borrowed matters")]
fn look_up(
    parent: Option<&'static Interned>,
    name: &Cow<'static, str>,
) -> Option<&'static Interned> {
    thread_local! {
        static CACHE: [Cell<Option<&'static Interned>>; CACHE_SLOTS] =
            const { [const { Cell::new(None) }; CACHE_SLOTS] };
    }

    let key = match name {
        Cow::Borrowed(name) => name.as_ptr().addr(),
        Cow::Owned(name) => {
            name.bytes().fold(0_usize, |key, byte| key.rotate_left(7) ^ usize::from(byte))
        }
    };
    // Fibonacci hashing: the top bits of the product depend on all the bits of the key.
    let hash = ((key ^ address(parent)) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    CACHE.with(|cache| {
        let slot = &cache[(hash >> (u64::BITS - CACHE_SLOTS.ilog2())) as usize];
        let same_name = |path: &Interned| ptr::eq(path.name, name.as_ref()) || path.name == name;
        match slot.get() {
            Some(path) if address(path.parent) == address(parent) && same_name(path) => Some(path),
            _ => intern(parent, name).inspect(|&path| slot.set(Some(path))),
        }
    })
}

#[cold]
#[expect(clippy::ptr_arg, reason = "whether the name is borrowed matters")]
fn intern(
    parent: Option<&'static Interned>,
    name: &Cow<'static, str>,
) -> Option<&'static Interned> {
    let mut interner = INTERNER.lock();
    let known: &BTreeMap<(usize, &str), _> = &interner.by_parent_and_name;
    if let Some(&path) = known.get(&(address(parent), name)) {
        return Some(path);
    }

    let is_from_source =
        matches!(name, Cow::Borrowed(_)) && parent.is_none_or(|parent| parent.is_from_source);
    let used =
        if is_from_source { &mut interner.source_bytes } else { &mut interner.run_time_bytes };
    if *used > MAX_INTERNED_BYTES {
        return None;
    }
    let text: &str = Box::leak(join(parent.map(|parent| parent.text), name).into_boxed_str());
    *used += text.len() + 2 * size_of::<Interned>();
    let name = match name {
        Cow::Borrowed(name) => name,
        Cow::Owned(name) => &text[text.len() - name.len()..],
    };
    let depth = parent.map_or(0, |parent| parent.depth) + 1;
    let live = Live::new(parent.map(|parent| &parent.live));
    let path = Box::leak(Box::new(Interned { parent, name, text, depth, is_from_source, live }));
    interner.by_parent_and_name.insert((address(parent), name), path);
    Some(path)
}

/// The bytes still live now, for each path that has any.
pub(crate) fn live_bytes_by_path() -> BTreeMap<String, u64> {
    let mut live = BTreeMap::new();
    for path in INTERNER.lock().by_parent_and_name.values() {
        // A name with a slash in it can give two paths the same text.
        match path.live.bytes() {
            0 => {}
            bytes => *live.entry(path.text.to_owned()).or_default() += bytes,
        }
    }
    live
}
