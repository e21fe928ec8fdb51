//! Who holds one resource at one moment, and the records that say so.

use std::borrow::Cow;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::call_stacks::{CallSite, CallStacks};
use crate::ending::Ending;
use crate::fields::Fields;
use crate::space::{Fullness, Resource};

/// The path of the owner that stands for memtrace's own blocks.
pub const MEMTRACE: &str = "(memtrace)";

/// The `thread` of the main one, in a program that has no scopes.
pub const MAIN_THREAD: &str = "main";

/// The memory of one path: its own, without that of the scopes inside it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Owner {
    /// The path of the scope that allocated it. It is empty for memory outside scopes, and in
    /// brackets for memory that no one scope stands for, such as `(CUDA graphs)`.
    pub path: String,
    /// What it holds.
    pub bytes: u64,
    /// Whether small blocks, which are judged by a sample, are part of `bytes`.
    #[serde(default)]
    pub estimated: bool,
    /// The source file that holds the scope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The scope's line in `file`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Outside scopes, the name of the thread that allocated it, with `*` for each number. What the
    /// main thread allocates there has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// With `thread`, the scope that another thread was in then, if no third was in any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub during: Option<String>,
    /// The functions that allocated most of it. Only the `memtrace` command can name them.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Vec::is_empty", skip_deserializing)]
    pub allocated_by: Vec<CallSite>,
}

impl Owner {
    /// What tells it from the other owners of its space: its path, or
    /// `(thread device-*) during step/backward`.
    #[doc(hidden)]
    pub fn label(&self) -> Cow<'_, str> {
        label(&self.path, self.thread.as_deref(), self.during.as_deref())
    }
}

/// See [`Owner::label`].
pub fn label<'a>(path: &'a str, thread: Option<&str>, during: Option<&str>) -> Cow<'a, str> {
    match (thread, during) {
        (None, _) => path.into(),
        (Some(thread), None) => format!("(thread {thread})").into(),
        (Some(thread), Some(during)) => format!("(thread {thread}) during {during}").into(),
    }
}

/// An owner with no place in the source.
pub fn owner(path: &str, bytes: u64) -> Owner {
    let (file, line, thread, during, allocated_by) = Default::default();
    Owner {
        path: path.to_owned(),
        bytes,
        estimated: false,
        file,
        line,
        thread,
        during,
        allocated_by,
    }
}

/// What memtrace itself has among the `owners`.
pub fn own_bytes(owners: &[Owner]) -> u64 {
    owners.iter().find(|owner| owner.path == MEMTRACE).map_or(0, |owner| owner.bytes)
}

/// One space, divided among its owners.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdings<O = Owner> {
    /// The kind of space.
    pub resource: Resource,
    /// Its name, unless it is the heap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The name of the space that it is carved from, which counts the same bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
    /// What the process has in use.
    pub bytes: u64,
    /// The part of the heap that C and C++ have, where `malloc` is tracked beside Rust's allocator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native_bytes: Option<u64>,
    /// The largest first. They add up to `bytes`.
    pub owners: Vec<O>,
    /// The tightest limit on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// What else counted against that limit.
    #[serde(default, skip_serializing_if = "Beside::is_unknown")]
    pub beside: Beside,
    /// The owners' bytes by call stack, under `MEMTRACE_STACKS=on`. It refers to `owners` by index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stacks: Option<CallStacks>,
}

impl Holdings {
    /// What the space has taken, in use or not.
    pub fn reserved_bytes(&self) -> Option<u64> {
        self.beside.pool_cache_bytes.map(|free| free.saturating_add(self.bytes))
    }

    /// A key that orders holdings by how close they are to their limits.
    pub fn fullness(&self) -> impl Ord + use<> {
        Fullness::new(self.bytes, self.limit.map(|limit| limit.bytes))
    }
}

/// What held a probe's memory at its highest reading, by the framework's own labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    /// The probe's name.
    pub device: String,
    /// The largest first.
    pub buffers: Vec<Buffers>,
}

/// The buffers that have one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffers {
    /// The label, which may be empty.
    pub label: String,
    /// How many there are.
    pub count: u64,
    /// Their size together.
    pub bytes: u64,
}

/// The most memory that the process may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// Its size.
    pub bytes: u64,
    /// What sets it.
    pub kind: LimitKind,
}

/// What sets a [`Limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LimitKind {
    /// The device's capacity.
    Card,
    /// The machine's memory.
    Machine,
    /// A container's control group.
    Cgroup,
    /// `ulimit -v`, which counts every mapping, used or not.
    AddressSpace,
    /// `ulimit -d`, which counts every private mapping that can be written.
    DataSize,
    /// The total that the program gave a `Space`.
    Space,
}

/// Memory that counts against a limit and has no owner among the scopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Beside {
    /// Free in the device's pool or in a space's reserve, and kept for later allocations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool_cache_bytes: Option<u64>,
    /// The CUDA context's own: its code, stacks and tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_bytes: Option<u64>,
    /// What other processes hold on the card.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_processes_bytes: Option<u64>,
    /// The rest. On a card it is the context and other processes, where they cannot be told apart.
    /// On the host it is native libraries, mapped files, stacks and what the allocator retains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_bytes: Option<u64>,
}

impl Beside {
    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

/// The highest that a resource has stood so far. It takes the place of any earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HighPoint {
    /// When it was reached. In format 2, when it was noticed, up to a second later.
    pub at_ns: u64,
    /// The scope whose allocation reached it.
    pub path: String,
    /// The fields of that scope and of those around it.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub fields: Fields,
    /// Who held it.
    pub holdings: Holdings,
}

/// An allocation that failed. It takes the place of any earlier one of the same resource, and is
/// recorded again when more is known of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// When it failed.
    pub at_ns: u64,
    /// Its size.
    pub requested_bytes: u64,
    /// How many of the space's have failed so far. Before format 3 it is 0.
    #[serde(default)]
    pub count: u64,
    /// The scope that asked for it.
    pub path: String,
    /// The fields of that scope and of those around it.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub fields: Fields,
    /// Whether the program has been seen to go on with its work.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub recovered: bool,
    /// Who held the resource then.
    pub holdings: Holdings,
}

impl Refusal {
    /// Whether it was the heap's, and so aborted a run that ended thus.
    pub fn led_to(&self, ending: Ending) -> bool {
        !self.recovered
            && self.holdings.resource == Resource::Heap
            && matches!(ending, Ending::Signal { .. })
    }
}
