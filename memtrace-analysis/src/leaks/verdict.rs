//! What is said of memory that keeps rising.

use std::borrow::Cow;

use serde::Serialize;

use crate::names::Names;
use memtrace_format::call_stacks::CallSite;
use memtrace_format::holdings::label;
use memtrace_format::host::Threads;
use memtrace_format::space::Resource;

/// The word that a verdict starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The warning during the run, which cannot see ahead.
    Rising,
    /// It was still growing when the run's work ended.
    Leak,
    /// It grew call by call, and then other work followed, or the scope around it gave it back.
    Kept,
}

/// Memory that keeps rising from one call of a repeated scope to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Leak {
    #[serde(skip)]
    pub(crate) word: Word,
    /// The outermost repeated scope around the growth, in whose calls the rate is counted. Where there
    /// is none, it is the owner or empty, and the figures that count calls are 0.
    pub path: String,
    /// Which memory grows.
    pub resource: Resource,
    /// The name of the device or the space.
    pub device: Option<String>,
    /// The growth for each call.
    pub bytes_per_call: u64,
    /// The growth for each second.
    pub bytes_per_second: u64,
    /// How long the growth has lasted.
    pub lasted_ns: u64,
    /// How many calls the growth has lasted.
    pub calls: u64,
    /// How many of them left the floor higher than they found it.
    pub rising_calls: u64,
    /// How many calls lie between two looks at the floor. That is 1, except for memory without owners
    /// under the option `every`.
    pub every: u64,
    /// The floor when the growth began: of its owners, or of the total where it has none.
    pub from_bytes: u64,
    /// The same floor now.
    pub to_bytes: u64,
    /// How many more calls reach the limit at this rate, where the limit is known and the memory
    /// is still growing.
    pub calls_left: Option<u64>,
    /// The scopes whose allocations remain, the largest first.
    pub still_live: Vec<StillLive>,
    /// The time until it reaches the limit, at the pace so far.
    pub time_left_ns: Option<u64>,
    /// Whether the rate rests on a sample.
    pub estimated: bool,
    /// Whether most of it was freed in the end.
    pub given_back: bool,
    /// What kind of growth it is.
    pub cause: Cause,
    /// For a backlog, how long its blocks now wait until they are freed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ns: Option<u64>,
    /// Whether Rust's heap stayed level meanwhile.
    #[serde(skip)]
    pub(crate) is_heap_flat: bool,
    /// When the growth began.
    #[doc(hidden)]
    #[serde(skip)]
    pub began_ns: u64,
    /// What its largest owner holds, by when it was allocated, the oldest first.
    #[doc(hidden)]
    #[serde(skip)]
    pub ages: Vec<Age>,
    /// Where the scope with `path` is: `src/main.rs:14`.
    #[serde(skip)]
    pub(crate) source: Option<String>,
    /// Whether the run has call stacks.
    #[serde(skip)]
    pub(crate) has_stacks: bool,
    /// Whether `track_malloc!` would give it an owner.
    #[serde(skip)]
    pub(crate) is_in_malloc: bool,
    /// For a growth of stacks, the threads that there are most of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) threads: Option<Threads>,
    /// For a cache, the field that grew with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<GrowingField>,
    /// Other memory that grows along with it.
    pub(crate) consequences: Vec<Consequence>,
}

impl Leak {
    pub(crate) fn show_as(&mut self, names: &Names) {
        names.show(&mut self.path);
        for owner in &mut self.still_live {
            owner.during.iter_mut().chain([&mut owner.path]).for_each(|path| names.show(path));
        }
    }
}

/// What is left of the blocks from one stretch of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age {
    /// How long before the owner's last allocation the stretch began.
    pub age_ns: u64,
    /// Their size together.
    pub bytes: u64,
}

/// A scope, or a thread outside scopes, whose allocations pile up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StillLive {
    /// The scope's path. It is empty for a thread.
    pub path: String,
    /// What it and the scopes inside it held at their last call.
    pub bytes: u64,
    /// The source file that holds the scope.
    pub file: String,
    /// The scope's line in `file`.
    pub line: u32,
    /// Whether a sample of small blocks is part of `bytes`.
    pub(crate) estimated: bool,
    /// The thread's name, with `*` for each number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The scope that another thread was in while this one allocated most of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub during: Option<String>,
    /// The function that allocated most of it. Only the `memtrace` command can name that.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allocated_by: Vec<CallSite>,
}

impl StillLive {
    /// Its path, or its thread's name in brackets.
    #[doc(hidden)]
    pub fn label(&self) -> Cow<'_, str> {
        label(&self.path, self.thread.as_deref(), None)
    }
}

/// What kind of growth a [`Leak`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The scopes of `still_live` allocate it.
    Scopes,
    /// No scope allocates it.
    OutsideScopes,
    /// Its blocks are freed, but each later than the last.
    Backlog,
    /// It is not on Rust's heap.
    NativeCode,
    /// It is shared or pinned memory.
    Shared,
    /// It is the stacks of ever more threads.
    Stacks,
    /// It is what a cache has reserved, while what is in use stays flat.
    Cache,
    /// On a card, by this process, and neither in its pool nor heard by the listener.
    BesideThePool,
    /// On a card, by this process or another.
    ThisOrAnotherProcess,
    /// Only a total is known.
    Unknown,
}

/// A field, and the whole numbers that it went from and to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct GrowingField {
    pub(crate) name: String,
    pub(crate) from: i64,
    pub(crate) to: i64,
}

/// A lesser growth that is part of a leak.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Consequence {
    pub(crate) resource: Resource,
    pub(crate) device: Option<String>,
    pub(crate) bytes_per_call: u64,
}

/// Memory that rises and is no leak, or is not known to be one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Finding {
    pub(crate) kind: FindingKind,
    /// The repeated scope that saw it.
    pub(crate) path: String,
    pub(crate) resource: Resource,
    pub(crate) device: Option<String>,
    pub(crate) bytes_per_call: u64,
    pub(crate) calls: u64,
    pub(crate) from_bytes: u64,
    pub(crate) to_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingKind {
    TooFewCalls,
    /// A total rises, and the calls themselves keep none of it.
    BetweenCalls,
    RetainedByTheAllocator,
    MappedFile,
    BufferBeingFilled,
    /// The same few blocks, larger each time.
    GrowingBuffers,
    /// An arena keeps `to_bytes` between calls, of which `from_bytes` are in use.
    IdleReserve,
    AnotherTenant,
    /// A card fills beside the pool, and nothing says whose doing that is.
    CardFilling,
}
