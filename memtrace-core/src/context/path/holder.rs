//! What has a line in the ledgers, and its counters that a scope reads without a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use memtrace_format::history::Calls;
use memtrace_format::series::Moment;

use super::clock::Clock;

/// The holder of blocks that were allocated outside every scope. Its path is empty.
pub static OUTSIDE: Holder = Holder::labelled(0, "");
/// The holder of device memory that was in use before the listener could hear.
pub static BEFORE_LISTENING: Holder = Holder::labelled(1, "(before listening)");
/// The holder of the memory of CUDA graphs, which the driver allocates by itself.
pub static GRAPHS: Holder = Holder::labelled(2, "(CUDA graphs)");
static NEXT_INDEX: AtomicUsize = AtomicUsize::new(3);

/// Where a scope is written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    /// The file.
    pub file: &'static str,
    /// The line.
    pub line: u32,
}

/// How a path is written. [`Holder`] says what each is.
pub(super) struct Spelling {
    pub(super) name: &'static str,
    pub(super) self_type: Option<&'static str>,
    pub(super) is_qualified: bool,
    pub(super) text: &'static str,
    pub(super) bare_text: &'static str,
}

/// What has a line in the ledgers: an interned path, a label for memory that has none, a thread
/// outside scopes, or a part of one of those.
#[derive(Debug)]
pub struct Holder {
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
    /// Whether a scope with this path has the option `retains`.
    retains: AtomicBool,
    /// For a part of the path `outer`, the return addresses, innermost first.
    calls: Option<&'static [usize]>,
    /// For a thread outside scopes, its name.
    thread: Option<&'static str>,
    /// For a part of such a thread, the path that another thread was in.
    during: Option<&'static Holder>,
    /// For any part, the path or the thread that it is part of.
    whole: Option<&'static Holder>,
    /// The bytes in live large blocks of the heap that this path, or one inside it, allocated.
    large_bytes: AtomicI64,
    clock: Clock,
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
            retains: AtomicBool::new(false),
            calls: None,
            thread: None,
            during: None,
            whole: None,
            large_bytes: AtomicI64::new(0),
            clock: Clock::new(),
        }
    }

    /// A new holder for a path inside `outer`.
    pub(super) fn inside(
        outer: Option<&'static Self>,
        Spelling { name, self_type, is_qualified, text, bare_text }: Spelling,
        source: Option<Source>,
        is_from_source: bool,
    ) -> Self {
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
        Self { outer: Some(self), calls: Some(calls), ..self.part() }
    }

    /// A new holder for what the threads with this name allocate outside scopes.
    pub(in crate::context) fn of_thread(name: &'static str) -> Self {
        Self { thread: Some(name), ..Self::labelled(NEXT_INDEX.fetch_add(1, Relaxed), "") }
    }

    /// A new holder for the part of this thread's that it allocates while another is in `path`.
    pub(in crate::context) fn while_in(&'static self, path: &'static Self) -> Self {
        Self { during: Some(path), ..self.part() }
    }

    fn part(&'static self) -> Self {
        let Self { source, thread, during, .. } = *self;
        let labelled = Self::labelled(NEXT_INDEX.fetch_add(1, Relaxed), self.text);
        Self { source, thread, during, whole: Some(self.whole()), ..labelled }
    }

    /// The path or the thread that it is, or is a part of. Ages are kept for that.
    #[inline]
    pub(in crate::context) fn whole(&self) -> &Self {
        self.whole.unwrap_or(self)
    }

    /// For a thread outside scopes, its name.
    pub fn thread(&self) -> Option<&'static str> {
        self.thread
    }

    /// For such a thread, the path that another was in.
    pub fn during(&self) -> Option<&'static str> {
        self.during.map(Self::path)
    }

    /// For the part of a path that one call stack allocated, its return addresses.
    pub fn calls(&self) -> Option<&'static [usize]> {
        self.calls
    }

    /// The holder of its whole path, which has the path's counters.
    #[inline]
    pub fn of_path(&self) -> &Self {
        self.calls.and(self.outer).unwrap_or(self)
    }

    /// Holders are numbered from 0 without gaps.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// As records have it.
    pub fn path(&self) -> &'static str {
        self.text
    }

    /// The path without the types in it, if it has any.
    #[inline]
    pub fn bare_path(&self) -> Option<&'static str> {
        (self.bare_text.len() != self.text.len()).then_some(self.bare_text)
    }

    /// The type whose method it is.
    #[inline]
    pub fn self_type(&self) -> Option<&'static str> {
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

    /// Where the first scope with this path is written.
    pub fn source(&self) -> Option<Source> {
        self.source
    }

    /// The heap's large blocks that this path, or one inside it, allocated and that are live.
    #[inline]
    pub fn large_bytes(&self) -> u64 {
        self.large_bytes.load(Relaxed).max(0) as u64
    }

    /// Counts a large block of the heap in, or out if `bytes` is negative.
    #[inline]
    pub(crate) fn add_large_bytes(&self, bytes: i64) {
        for holder in self.lineage() {
            holder.large_bytes.fetch_add(bytes, Relaxed);
        }
    }

    /// This path and those around it, the innermost first. A label has none.
    #[inline]
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        let innermost = Some(self).filter(|holder| holder.depth > 0);
        std::iter::successors(innermost, |holder| holder.outer)
    }

    /// Notes that the path is meant to keep what it allocates. False if one around it is too.
    pub fn set_retains(&self) -> bool {
        self.retains.store(true, Relaxed);
        !self.outer.is_some_and(Self::retains)
    }

    /// Whether this path, or one around it, is meant to keep what it allocates.
    pub(in crate::context) fn retains(&self) -> bool {
        self.lineage().any(|holder| holder.retains.load(Relaxed))
    }

    /// Counts the call with this id, as it opens.
    #[inline(always)]
    pub(in crate::context) fn count_call(&self, id: u64) {
        self.clock.count_call(id, &self.outer.unwrap_or(&OUTSIDE).clock);
    }

    /// A thread has no calls of its own, and goes by those of the outermost scopes.
    #[inline]
    pub(in crate::context) fn clock(&self) -> &Clock {
        if self.thread.is_some() { &OUTSIDE.clock } else { &self.clock }
    }

    /// The moment on its clock, and the calls of its [`lineage`](Self::lineage), the outermost first.
    pub(in crate::context) fn calls_so_far(&self) -> (Moment, Vec<Calls>) {
        let of = |holder: &Self| {
            let around = &holder.outer.unwrap_or(&OUTSIDE).clock;
            Calls { path_bytes: holder.text.len(), ..holder.clock.calls_inside(around) }
        };
        let mut lineage: Vec<_> = self.lineage().map(of).collect();
        lineage.reverse();
        (self.clock().now(), lineage)
    }
}
