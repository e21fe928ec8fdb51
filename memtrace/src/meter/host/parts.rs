//! Divides the resident set.

use memtrace_core::heap;
use memtrace_format::host::RssParts;

use super::allocator::{self, Allocator};
use super::mappings::Mappings;
use crate::meter::status::Status;

/// The kernel's totals.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel {
    anonymous: u64,
    files: u64,
    shared: u64,
    /// The sizes of the private writable mappings and of all others, resident or not.
    pub(super) writable_mappings: u64,
    pub(super) other_mappings: u64,
}

impl Kernel {
    pub(super) fn of(status: &Status) -> Option<Self> {
        let writable_mappings = status.bytes("VmData:")?;
        Some(Self {
            anonymous: status.bytes("RssAnon:")?,
            files: status.bytes("RssFile:")?,
            shared: status.bytes("RssShmem:")?,
            writable_mappings,
            other_mappings: status.bytes("VmSize:")?.saturating_sub(writable_mappings),
        })
    }

    pub(super) fn resident(self) -> u64 {
        self.anonymous + self.files + self.shared
    }
}

/// The parts that are known page by page come first. Blocks in use share what is left, since some of
/// their pages may never have been touched, and nothing says whose.
pub(super) fn divide(
    kernel: Kernel,
    mappings: &Mappings,
    allocator: Allocator,
    is_fresh: bool,
) -> RssParts {
    let mut left = kernel.anonymous;
    let mut take = |bytes: u64| {
        let taken = bytes.min(left);
        left -= taken;
        taken
    };
    let mut parts = RssParts::default();
    (parts.files, parts.shared) = (kernel.files + take(mappings.written_in_files), kernel.shared);
    parts.stacks = take(mappings.stacks);

    // Memory is called free only where that is sure, so absent pages are taken for free ones.
    let retained = allocator.free.saturating_sub(mappings.absent_from_arenas);
    let (rust, malloc) = (allocator::rust_bytes(), allocator.beyond_rust.max(heap::native_bytes()));
    let asked = rust.unwrap_or(0) + malloc;
    let in_use;
    if is_fresh {
        (parts.retained, in_use) = (take(retained), take(asked));
    } else {
        (in_use, parts.retained) = (take(asked), take(retained));
    }
    parts.heap =
        rust.map(|rust| (u128::from(rust) * u128::from(in_use) / u128::from(asked.max(1))) as u64);
    (parts.malloc, parts.other) = (in_use - parts.heap.unwrap_or(0), left);
    parts
}
