//! Where a generated program keeps its blocks. They are never touched, so that they can be large.

use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memtrace::{Probe, ProbeError, Reading, Space};

const TOTAL_BYTES: u64 = 80 << 30;
/// More blocks at once would only take time and memory.
const MAX_BLOCKS: u64 = 256;

static SPACE: LazyLock<Space> = LazyLock::new(|| Space::new("pool").with_total(TOTAL_BYTES));
static ADDRESSES: AtomicU64 = AtomicU64::new(0);
static PROBED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Heap,
    Space,
    /// A device of which only the total is known.
    Probe,
}

/// Some blocks that live and die together.
pub enum Blocks {
    Heap(#[expect(dead_code, reason = "it is kept to be dropped")] Vec<Vec<u8>>),
    Space(std::ops::Range<u64>),
    Probe(u64),
}

impl Memory {
    pub fn set_up(self) {
        match self {
            Self::Heap => {}
            Self::Space => _ = LazyLock::force(&SPACE),
            Self::Probe => memtrace::register_probe(Total),
        }
    }

    pub fn allocate(self, bytes: u64) -> Blocks {
        self.allocate_in(bytes, bytes)
    }

    /// At least `bytes`, in blocks of about `block_bytes`.
    pub fn allocate_in(self, bytes: u64, block_bytes: u64) -> Blocks {
        let count = bytes.div_ceil(block_bytes.max(1)).clamp(1, MAX_BLOCKS);
        let each = bytes.div_ceil(count);
        match self {
            Self::Heap => Blocks::Heap(
                (0..count).map(|_| black_box(Vec::with_capacity(each as usize))).collect(),
            ),
            Self::Space => {
                let first = ADDRESSES.fetch_add(count, Relaxed);
                (first..first + count).for_each(|address| SPACE.allocated(address, each));
                Blocks::Space(first..first + count)
            }
            Self::Probe => {
                PROBED.fetch_add(bytes, Relaxed);
                Blocks::Probe(bytes)
            }
        }
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        match self {
            Self::Heap(_) => {}
            Self::Space(addresses) => addresses.for_each(|address| SPACE.freed(address)),
            Self::Probe(bytes) => _ = PROBED.fetch_sub(*bytes, Relaxed),
        }
    }
}

/// Leaks memory that the C library hands out, and touches it.
#[expect(unsafe_code, reason = "calls the C library")]
pub fn leak_natively(bytes: u64) {
    // SAFETY: the write stays within the new block, which is never freed.
    unsafe {
        let block = std::ptr::NonNull::new(libc::malloc(bytes as usize)).unwrap();
        black_box(block).cast::<u8>().write_bytes(1, bytes as usize);
    }
}

struct Total;

impl Probe for Total {
    fn name(&self) -> &'static str {
        "probe:0"
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        Ok(Reading::new(PROBED.load(Relaxed)).with_total(TOTAL_BYTES))
    }
}
