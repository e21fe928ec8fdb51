//! Virtual memory: reserved addresses, physical allocations, and the mappings between them. None
//! of it belongs to a context.

use std::collections::BTreeMap;

use crate::code::{self, Result, require};
use crate::quirk::Quirk;
use crate::settings::MAX_DEVICES;

/// Every size and address is a multiple of this.
pub const GRANULARITY: u64 = 2 << 20;
const FIRST_ADDRESS: u64 = 1 << 46;
const ADDRESS_SPACE: u64 = 1 << 46;
const FIRST_HANDLE: u64 = 0x2000_0000;
/// Descriptors are only numbers here. Any below this one stands for another process's memory.
const FIRST_DESCRIPTOR: usize = 1 << 20;
const BYTES_OF_ANOTHER_PROCESS: u64 = 1 << 30;

/// What `cuMemCreate` makes. It lasts while it has a reference or a mapping.
struct Allocation {
    /// The card that holds it, or `None` if it is the host's or another process's.
    device: Option<usize>,
    bytes: u64,
    references: u64,
    mappings: u64,
}

struct Mapping {
    bytes: u64,
    handle: u64,
}

#[derive(Default)]
pub struct VirtualMemory {
    /// Lengths, by address.
    reservations: BTreeMap<u64, u64>,
    /// By handle.
    allocations: BTreeMap<u64, Allocation>,
    /// The handles of allocations that are gone, the latest last.
    vacant_handles: Vec<u64>,
    /// By address.
    mappings: BTreeMap<u64, Mapping>,
    /// The handle behind each descriptor.
    exported: Vec<u64>,
    /// By device.
    pub bytes: [u64; MAX_DEVICES],
}

fn require_granular(bytes: u64) -> Result {
    require(bytes > 0 && bytes.is_multiple_of(GRANULARITY))
}

impl VirtualMemory {
    pub fn reserve(&mut self, bytes: u64, alignment: u64) -> Result<u64> {
        require_granular(bytes)?;
        require(alignment == 0 || alignment.is_power_of_two())?;
        let last = self.reservations.last_key_value();
        let end = last.map_or(FIRST_ADDRESS, |(address, bytes)| address + bytes);
        let address = end.next_multiple_of(alignment.max(GRANULARITY));
        if address.saturating_add(bytes) > FIRST_ADDRESS + ADDRESS_SPACE {
            return Err(code::OUT_OF_MEMORY);
        }
        self.reservations.insert(address, bytes);
        Ok(address)
    }

    pub fn unreserve(&mut self, address: u64, bytes: u64) -> Result {
        require(self.reservations.get(&address) == Some(&bytes))?;
        require(!self.is_any_mapped(address, bytes))?;
        self.reservations.remove(&address);
        Ok(())
    }

    pub fn create(&mut self, device: Option<usize>, bytes: u64) -> Result<u64> {
        require_granular(bytes)?;
        let fresh = FIRST_HANDLE + 16 * self.allocations.len() as u64;
        let handle = self.vacant_handles.pop().unwrap_or(fresh);
        self.allocations.insert(handle, Allocation { device, bytes, references: 1, mappings: 0 });
        if let Some(device) = device {
            self.bytes[device] += bytes;
        }
        Ok(handle)
    }

    pub fn release(&mut self, handle: u64) -> Result {
        self.referenced(handle)?.references -= 1;
        self.free_if_unused(handle);
        Ok(())
    }

    /// Adds a reference to whatever is mapped at `address`, even if all had been released.
    pub fn retain(&mut self, address: u64) -> Result<u64> {
        let before = self.mappings.range(..=address).next_back();
        let holding = before.filter(|(start, mapping)| address - **start < mapping.bytes);
        let handle = holding.ok_or(code::INVALID_VALUE)?.1.handle;
        self.allocations.entry(handle).and_modify(|allocation| allocation.references += 1);
        Ok(handle)
    }

    /// Returns a descriptor, which holds a reference and is never closed.
    pub fn export(&mut self, handle: u64) -> Result<usize> {
        self.referenced(handle)?.references += 1;
        self.exported.push(handle);
        Ok(FIRST_DESCRIPTOR + self.exported.len() - 1)
    }

    /// This process's own memory comes back under the handle that it had.
    pub fn import(&mut self, descriptor: usize) -> Result<u64> {
        let Some(index) = descriptor.checked_sub(FIRST_DESCRIPTOR) else {
            return self.create(None, BYTES_OF_ANOTHER_PROCESS);
        };
        let handle = *self.exported.get(index).ok_or(code::INVALID_VALUE)?;
        self.referenced(handle)?.references += 1;
        Ok(handle)
    }

    pub fn map(&mut self, address: u64, bytes: u64, handle: u64) -> Result {
        require_granular(address)?;
        require_granular(bytes)?;
        let reservation = self.reservations.range(..=address).next_back();
        let end = address.saturating_add(bytes);
        require(reservation.is_some_and(|(start, length)| end <= start + length))?;
        require(!self.is_any_mapped(address, bytes))?;
        let allocation = self.referenced(handle)?;
        require(bytes <= allocation.bytes)?;
        allocation.mappings += 1;
        self.mappings.insert(address, Mapping { bytes, handle });
        Ok(())
    }

    /// Unmaps a range, which must consist of whole mappings.
    pub fn unmap(&mut self, address: u64, bytes: u64) -> Result {
        self.require_whole_mappings(address, bytes)?;
        let removed: Vec<_> =
            self.mappings.extract_if(address..address + bytes, |_, _| true).collect();
        for (_, Mapping { handle, .. }) in removed {
            self.allocations.entry(handle).and_modify(|allocation| allocation.mappings -= 1);
            self.free_if_unused(handle);
        }
        Ok(())
    }

    pub fn require_whole_mappings(&self, address: u64, bytes: u64) -> Result {
        let (mut next, end) = (address, address.saturating_add(bytes));
        while next < end {
            next += self.mappings.get(&next).ok_or(code::INVALID_VALUE)?.bytes;
        }
        require(bytes > 0 && next == end)
    }

    fn is_any_mapped(&self, address: u64, bytes: u64) -> bool {
        let last = self.mappings.range(..address + bytes).next_back();
        last.is_some_and(|(start, mapping)| start + mapping.bytes > address)
    }

    fn referenced(&mut self, handle: u64) -> Result<&mut Allocation> {
        self.allocations.get_mut(&handle).filter(|it| it.references > 0).ok_or(code::INVALID_VALUE)
    }

    fn free_if_unused(&mut self, handle: u64) {
        let released = self.allocations.get_mut(&handle).filter(|it| it.references == 0);
        let Some(allocation) = released else { return };
        let is_unused = allocation.mappings == 0;
        if let Some(device) =
            allocation.device.take_if(|_| is_unused || Quirk::ReleaseFreesMapped.is_on())
        {
            self.bytes[device] -= allocation.bytes;
        }
        if is_unused {
            self.allocations.remove(&handle);
            self.vacant_handles.push(handle);
        }
    }
}
