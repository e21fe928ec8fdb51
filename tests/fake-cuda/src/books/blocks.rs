//! Blocks of device memory: their addresses, their owners and what was written to them.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::{self, Result};
use crate::handle::Handle;
use crate::settings::MAX_DEVICES;

/// Every address is a multiple of this, and small blocks lie this far apart.
pub const ALIGNMENT: u64 = 512;
const FIRST_ADDRESS: u64 = 1 << 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Pool(Handle),
    /// A plain or pitched block, which goes when this context does.
    Plain(Handle),
    /// A managed block, which goes when this context does. It stays on the host.
    Managed(Handle),
    /// A block allocated in a capture. It keeps its address from one launch to the next.
    Graph,
}

pub struct Block {
    pub owner: Owner,
    pub device: usize,
    pub bytes: u64,
    /// The length of the range of addresses that the block takes.
    span: u64,
    /// The block's start, as far as anything but zeros was written: a test can hold gigabytes.
    written: Vec<u8>,
}

#[derive(Default)]
pub struct Blocks {
    by_address: BTreeMap<u64, Block>,
    /// The addresses of each context's plain and managed blocks.
    by_context: BTreeMap<Handle, BTreeSet<u64>>,
    /// Freed addresses by their span, the latest last.
    vacant: BTreeMap<u64, Vec<u64>>,
    /// The sum of every span, taken or vacant.
    spanned: u64,
    /// By device.
    pub plain_bytes: [u64; MAX_DEVICES],
}

impl Blocks {
    /// Gives a new block the smallest freed range that it fits, or else a new one.
    pub fn insert(&mut self, owner: Owner, device: usize, bytes: u64) -> u64 {
        let mut span = bytes.max(1).next_multiple_of(ALIGNMENT);
        let reused = self.vacant.range_mut(span..).next().and_then(|(&found, addresses)| {
            span = found;
            addresses.pop()
        });
        if self.vacant.get(&span).is_some_and(Vec::is_empty) {
            self.vacant.remove(&span);
        }
        let address = reused.unwrap_or_else(|| {
            self.spanned += span;
            FIRST_ADDRESS + self.spanned - span
        });
        if let Owner::Plain(context) | Owner::Managed(context) = owner {
            self.by_context.entry(context).or_default().insert(address);
        }
        if let Owner::Plain(_) = owner {
            self.plain_bytes[device] += bytes;
        }
        self.by_address.insert(address, Block { owner, device, bytes, span, written: Vec::new() });
        address
    }

    pub fn get(&self, address: u64) -> Result<&Block> {
        self.by_address.get(&address).ok_or(code::INVALID_VALUE)
    }

    pub fn remove(&mut self, address: u64) {
        let Some(block) = self.by_address.remove(&address) else { return };
        self.vacant.entry(block.span).or_default().push(address);
        if let Owner::Plain(context) | Owner::Managed(context) = block.owner {
            self.by_context.entry(context).or_default().remove(&address);
        }
        if let Owner::Plain(_) = block.owner {
            self.plain_bytes[block.device] -= block.bytes;
        }
    }

    pub fn remove_all_in(&mut self, context: Handle) {
        for address in self.by_context.remove(&context).unwrap_or_default() {
            self.remove(address);
        }
    }

    /// The bytes at `address`.
    pub fn contents(&mut self, address: u64, length: usize) -> Result<&mut [u8]> {
        if length == 0 {
            return Ok(&mut []);
        }
        let (written, start) = self.locate(address, length)?;
        written.resize(written.len().max(start + length), 0);
        Ok(&mut written[start..start + length])
    }

    pub fn fill(&mut self, address: u64, length: usize, value: u8) -> Result {
        if value == 0 && length > 0 {
            let (written, start) = self.locate(address, length)?;
            written.iter_mut().skip(start).take(length).for_each(|byte| *byte = 0);
        } else {
            self.contents(address, length)?.fill(value);
        }
        Ok(())
    }

    /// What was written to the block that holds this range, and the range's offset in it.
    fn locate(&mut self, address: u64, length: usize) -> Result<(&mut Vec<u8>, usize)> {
        match self.by_address.range_mut(..=address).next_back() {
            Some((base, block)) if address - base + length as u64 <= block.bytes => {
                Ok((&mut block.written, (address - base) as usize))
            }
            _ => Err(code::INVALID_VALUE),
        }
    }
}
