//! What the resident set is made of, and what else of the process counts against the host's limit.

use serde::{Deserialize, Serialize};

/// The resident set at one moment, in parts that add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RssParts {
    /// Rust's heap. Without `memtrace::Allocator` it is not known, and is part of `malloc`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<u64>,
    /// What `malloc` has handed out, less Rust's heap.
    pub malloc: u64,
    /// Free, and kept by the C library's allocator.
    pub retained: u64,
    /// The threads' stacks.
    pub stacks: u64,
    /// Mapped files, the program and its libraries among them.
    pub files: u64,
    /// Shared and pinned memory.
    pub shared: u64,
    /// The rest: mappings that no known allocator has made.
    pub other: u64,
}

impl RssParts {
    /// Each part that is known, with its size.
    #[doc(hidden)]
    pub fn each(&self) -> impl Iterator<Item = (Part, u64)> + use<> {
        let rest = [
            (Part::Malloc, self.malloc),
            (Part::Retained, self.retained),
            (Part::Stacks, self.stacks),
            (Part::Files, self.files),
            (Part::Shared, self.shared),
            (Part::Other, self.other),
        ];
        self.heap.map(|bytes| (Part::Heap, bytes)).into_iter().chain(rest)
    }

    /// The resident set.
    pub fn total(&self) -> u64 {
        self.each().fold(0, |sum, (_, bytes)| sum.saturating_add(bytes))
    }
}

/// One of the [`RssParts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the field of that name")]
pub enum Part {
    Heap,
    Malloc,
    Retained,
    Stacks,
    Files,
    Shared,
    Other,
}

impl Part {
    /// Its key in JSON, which is also the path of its history.
    pub fn key(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Malloc => "malloc",
            Self::Retained => "retained",
            Self::Stacks => "stacks",
            Self::Files => "files",
            Self::Shared => "shared",
            Self::Other => "other",
        }
    }
}

/// The paths of two more histories of the resident set: the size of all private writable mappings,
/// resident or not, and that of all other mappings. They tell new memory from old being touched.
pub const WRITABLE_MAPPINGS: &str = "writable mappings";
/// See [`WRITABLE_MAPPINGS`].
pub const OTHER_MAPPINGS: &str = "other mappings";

/// What has been read of the host so far. It takes the place of any earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// The latest reading.
    pub parts: RssParts,
    /// The highest.
    pub highest: Highest,
    /// The most threads that have had one name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<Threads>,
    /// The process's descendants, if it has had any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Children>,
    /// Whether `malloc`'s blocks are part of the heap, and so have owners.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tracks_malloc: bool,
}

/// The highest reading of the resident set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Highest {
    /// When it was read.
    pub at_ns: u64,
    /// Its parts.
    pub parts: RssParts,
    /// The largest mapped files, the largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<MappedFile>,
    /// How many arenas glibc's allocator had, where it kept much.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arenas: Option<u64>,
}

/// A file that is mapped into the process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MappedFile {
    /// Its path.
    pub file: String,
    /// How much of it is resident.
    pub bytes: u64,
    /// The scope that mapped it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapped_in: Option<String>,
}

/// Threads whose names differ at most in their numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threads {
    /// The name, with `*` for each number.
    pub name: String,
    /// How many there are.
    pub count: u64,
}

/// What the process's descendants hold together. A page that several share counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Children {
    /// At the latest reading.
    pub bytes: u64,
    /// At the highest.
    pub peak_bytes: u64,
    /// The most that they and the process have held at once.
    pub peak_with_parent_bytes: u64,
}
