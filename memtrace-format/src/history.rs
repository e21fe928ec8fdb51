//! What one owner has held in one space over the run, and how old its blocks are.

use serde::{Deserialize, Serialize};

use crate::series::{Moment, Series};
use crate::space::SpaceId;

/// A block of this size or more is large. On the heap, smaller ones are known by a sample.
pub const LARGE_BYTES: u64 = 32 << 10;

/// A scope with this many calls is a loop, and has a clock that counts nothing else.
pub const LOOP_CALLS: u64 = 8;

/// It takes the place of any earlier one with the same space, path, thread and size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// Where the blocks are.
    #[serde(flatten)]
    pub space: SpaceId,
    /// The scope that allocated them. It is empty outside scopes. Of the resident set, it is a part's key.
    pub path: String,
    /// Outside scopes, the thread that did, unless that is the main one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The source file that holds the scope.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub file: String,
    /// The scope's line in `file`.
    #[serde(default)]
    pub line: u32,
    /// Which of its blocks.
    pub size: Size,
    /// The scopes around it, the outermost first, and then itself.
    pub lineage: Vec<Calls>,
    /// When this was read.
    pub now: Moment,
    /// What it held after its last allocation.
    pub bytes: u64,
    /// What it has freed since.
    pub freed: Freed,
    /// The part of that which was followed by an allocation in any scope, and so was not freed by a
    /// program on its way out.
    pub freed_at_work: Freed,
    /// What it held at the start of each tick in which it allocated.
    pub series: Series,
}

/// Some frees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freed {
    /// Their size together.
    pub bytes: u64,
    /// When the last of them was.
    pub until_ns: u64,
}

/// Large and small blocks are followed apart, so that buffers do not drown a leak of small ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// Of [`LARGE_BYTES`] or more.
    Large,
    /// The others.
    Small,
}

/// How often a scope has been called, and during which calls of the scope around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calls {
    /// How many bytes of the history's path are this scope's path.
    pub path_bytes: usize,
    /// Its calls.
    pub count: u64,
    /// The calls of the scope around it, from its own first call to its last.
    pub during: u64,
    /// The calls of the scope around it since its own last call.
    pub since: u64,
}

impl History {
    /// What tells it from the other histories of its space and size.
    pub fn label(&self) -> String {
        crate::holdings::label(&self.path, self.thread.as_deref(), None).into_owned()
    }

    /// The path of one of the [`lineage`](Self::lineage).
    pub fn path_of(&self, calls: &Calls) -> &str {
        self.path.get(..calls.path_bytes).unwrap_or(&self.path)
    }
}
