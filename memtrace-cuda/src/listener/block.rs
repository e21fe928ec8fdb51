//! One live block of device memory, and its entries in the ledger.

use std::sync::atomic::Ordering::Relaxed;

use memtrace_core::context::blocks::Block;

use super::heard::{Heard, MAX_DEVICES};

const DEVICE_BITS: u32 = MAX_DEVICES.ilog2();
const CONTEXT_BITS: u32 = 10;
const _: () = assert!(DEVICE_BITS + CONTEXT_BITS + 2 <= Block::TAG_BITS);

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

/// What the listener knows of a block beside its size and its owner.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tag {
    ordinal: usize,
    /// The context that it ends with.
    pub(super) context: ContextSlot,
    kind: Kind,
}

impl Tag {
    #[inline]
    pub(super) fn of(block: &Block) -> Self {
        let bits = block.tag();
        Self {
            ordinal: bits as usize % MAX_DEVICES,
            context: ContextSlot((bits >> DEVICE_BITS) as u16 % (1 << CONTEXT_BITS)),
            kind: match bits >> (DEVICE_BITS + CONTEXT_BITS) {
                0 => Kind::Pooled,
                1 => Kind::Direct,
                _ => Kind::Managed,
            },
        }
    }

    #[inline]
    fn bits(self) -> u32 {
        ((self.kind as u32) << CONTEXT_BITS | u32::from(self.context.0)) << DEVICE_BITS
            | self.ordinal as u32
    }

    pub(super) fn is_pooled_on(self, ordinal: usize) -> bool {
        self.kind == Kind::Pooled && self.ordinal == ordinal
    }
}

/// A block ends in two steps, as the call that frees it does. It [leaves](Self::leave) at the entry,
/// since by the exit another thread may have been given the memory. At the exit it is
/// [gone](Self::be_gone), or [comes back](Self::come_back).
#[derive(Debug)]
pub(super) struct DeviceBlock(pub(super) Block);

impl DeviceBlock {
    /// Charges a new block to the calls that this thread is in. `None` for one of over 64 TiB.
    #[inline]
    pub(super) fn new(
        device: &Heard,
        context: ContextSlot,
        kind: Kind,
        bytes: u64,
    ) -> Option<Self> {
        let tag = Tag { ordinal: device.ordinal, context, kind }.bits();
        if kind == Kind::Direct {
            device.note_a_direct_block();
        }
        (bytes <= Block::MAX_BYTES).then(|| {
            if kind == Kind::Managed {
                device.managed_bytes.fetch_add(bytes, Relaxed);
                return Self(Block::unowned(bytes, tag));
            }
            Self(Block::allocated(device.ledger, bytes, tag))
        })
    }

    /// Its device, and whether it is in that one's ledger.
    #[inline]
    fn device(&self) -> Option<(&'static Heard, bool)> {
        let tag = Tag::of(&self.0);
        Some((Heard::get_or_add(tag.ordinal)?, tag.kind != Kind::Managed))
    }

    /// Takes it out of the device's level.
    #[inline]
    pub(super) fn leave(self) -> Self {
        match self.device() {
            Some((device, true)) => return Self(self.0.leave(device.ledger)),
            Some((device, false)) => _ = device.managed_bytes.fetch_sub(self.0.bytes(), Relaxed),
            None => {}
        }
        self
    }

    /// Undoes [`leave`](Self::leave), for a free that failed.
    pub(super) fn come_back(self) -> Self {
        match self.device() {
            Some((device, true)) => return Self(self.0.come_back(device.ledger)),
            Some((device, false)) => _ = device.managed_bytes.fetch_add(self.0.bytes(), Relaxed),
            None => {}
        }
        self
    }

    /// Credits a block that has left to the calls that own it, and to those that free it.
    #[inline]
    pub(super) fn be_gone(self) {
        if let Some((device, true)) = self.device() {
            self.0.credit_calls(device.ledger);
        }
    }

    /// Both steps at once.
    pub(super) fn end(self) {
        self.leave().be_gone();
    }

    /// Ends a block that there is no room to remember, whose free will never be recognised.
    #[cold]
    pub(super) fn abandon(self) {
        Heard::lose_track();
        self.end();
    }
}
