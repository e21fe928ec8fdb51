//! One live block of device memory, and its entries in the ledger.

use std::sync::atomic::Ordering::Relaxed;

use super::heard::{Heard, MAX_DEVICES};
use crate::context::{self, Owner};

const BYTES_BITS: u32 = 46;
const DEVICE_BITS: u32 = MAX_DEVICES.ilog2();
const CONTEXT_BITS: u32 = 10;
const DEVICE_SHIFT: u32 = BYTES_BITS;
const CONTEXT_SHIFT: u32 = DEVICE_SHIFT + DEVICE_BITS;
const IS_POOLED: u64 = 1 << (CONTEXT_SHIFT + CONTEXT_BITS);
const IS_MANAGED: u64 = IS_POOLED << 1;

/// Tells a context from the others that are live. Slots are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ContextSlot(u16);

impl ContextSlot {
    /// For memory that outlives its context.
    pub(super) const NONE: Self = Self(0);

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (1..1 << CONTEXT_BITS).map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// From a memory pool.
    Pooled,
    /// Plain or virtual memory.
    Direct,
    /// It moves between the host and the device, so it is counted apart and has no owner.
    Managed,
}

/// Two words, so that a million fit in 64 MiB with their addresses and a table's slack.
///
/// It ends in two steps, as the call that frees it does: it [leaves](Self::leave) at the entry,
/// since by the exit another thread may have been given the memory, and at the exit it is
/// [gone](Self::be_gone) or [comes back](Self::come_back).
#[derive(Debug)]
pub(super) struct Block {
    owner: Owner,
    packed: u64,
}

const _: () = assert!(size_of::<Block>() <= 16);

impl Block {
    /// Charges a new block to the calls that this thread is in. `None` for one of over 64 TiB.
    #[inline]
    pub(super) fn new(
        device: &Heard,
        context: ContextSlot,
        kind: Kind,
        bytes: u64,
    ) -> Option<Self> {
        if bytes >> BYTES_BITS != 0 {
            return None;
        }
        let (owner, flag) = match kind {
            Kind::Pooled => (context::charge(device.ledger, bytes), IS_POOLED),
            Kind::Direct => {
                device.note_a_direct_block();
                (context::charge(device.ledger, bytes), 0)
            }
            Kind::Managed => {
                device.managed_bytes.fetch_add(bytes, Relaxed);
                (Owner::default(), IS_MANAGED)
            }
        };
        let place = (device.ordinal as u64) << DEVICE_SHIFT | u64::from(context.0) << CONTEXT_SHIFT;
        Some(Self { owner, packed: bytes | place | flag })
    }

    #[inline]
    fn field(&self, shift: u32, bits: u32) -> u64 {
        self.packed >> shift & ((1 << bits) - 1)
    }

    #[inline]
    pub(super) fn bytes(&self) -> u64 {
        self.field(0, BYTES_BITS)
    }

    #[inline]
    pub(super) fn ordinal(&self) -> usize {
        self.field(DEVICE_SHIFT, DEVICE_BITS) as usize
    }

    /// The context that it ends with.
    pub(super) fn context(&self) -> ContextSlot {
        ContextSlot(self.field(CONTEXT_SHIFT, CONTEXT_BITS) as u16)
    }

    pub(super) fn is_pooled(&self) -> bool {
        self.packed & IS_POOLED != 0
    }

    /// Takes it out of the device's level.
    #[inline]
    pub(super) fn leave(&self) {
        self.move_level(-(self.bytes() as i64));
    }

    /// Undoes [`leave`](Self::leave), for a free that failed.
    pub(super) fn come_back(&self) {
        self.move_level(self.bytes() as i64);
    }

    #[inline]
    fn move_level(&self, bytes: i64) {
        let Some(device) = Heard::get_or_add(self.ordinal()) else { return };
        if self.packed & IS_MANAGED == 0 {
            context::move_level(device.ledger, &self.owner, bytes);
        } else {
            device.managed_bytes.fetch_add(bytes as u64, Relaxed);
        }
    }

    /// Credits a block that has left to the calls that own it, and to those that free it.
    #[inline]
    pub(super) fn be_gone(self) {
        let bytes = self.bytes();
        if let Some(device) = Heard::get_or_add(self.ordinal())
            && self.packed & IS_MANAGED == 0
        {
            context::credit_calls(device.ledger, self.owner, bytes);
        }
    }

    /// Both steps at once.
    pub(super) fn end(self) {
        self.leave();
        self.be_gone();
    }

    /// Ends a block that there is no room to remember, whose free will never be recognised.
    #[cold]
    pub(super) fn abandon(self) {
        Heard::lose_track();
        self.end();
    }
}
