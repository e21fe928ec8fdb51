//! Memory from `cuMemCreate`, which lasts until its handle is released and every mapping is gone.

use memtrace_core::context::hash::{ByNumber, by_number};

use super::block::DeviceBlock;
use super::heard::Heard;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::base::thread;

static MEMORY: Lock<VirtualMemory> = Lock::new(VirtualMemory::new());

#[derive(Default)]
struct VirtualMemory {
    /// By a number of our own, since the driver may reuse a released handle of mapped memory.
    allocations: ByNumber<Allocation>,
    numbered: u64,
    handles: ByNumber<Handles>,
    /// By address.
    mappings: ByNumber<Mapping>,
    /// What calls that are under way have taken out, to be put back if they fail.
    leaving: Vec<Leaving>,
}

struct Allocation {
    /// `None` only while it is being changed.
    block: Option<DeviceBlock>,
    /// Handles and mappings. With none, the block has left.
    references: usize,
    /// Whether a descriptor or another process may hold it too, which is never heard to let go.
    is_exported: bool,
}

#[derive(Clone, Copy)]
struct Handles {
    allocation: u64,
    count: usize,
}

#[derive(Clone, Copy)]
struct Mapping {
    allocation: u64,
    bytes: u64,
}

#[derive(Clone, Copy)]
enum Reference {
    Handle(u64),
    Mapping { address: u64, bytes: u64 },
}

struct Leaving {
    thread: usize,
    allocation: u64,
    reference: Reference,
}

impl VirtualMemory {
    const fn new() -> Self {
        Self {
            allocations: by_number(),
            numbered: 0,
            handles: by_number(),
            mappings: by_number(),
            leaving: Vec::new(),
        }
    }

    /// Whether each table has room for one entry more.
    fn has_room(&mut self) -> bool {
        let has_room = self.allocations.try_reserve(1).is_ok()
            && self.handles.try_reserve(1).is_ok()
            && self.mappings.try_reserve(1).is_ok()
            && self.leaving.try_reserve(1).is_ok();
        if !has_room {
            Heard::lose_track();
        }
        has_room
    }

    fn add(&mut self, allocation: u64, reference: Reference) {
        if !self.has_room() {
            return;
        }
        let Some(known) = self.allocations.get_mut(&allocation) else { return Heard::lose_track() };
        if known.references == 0 {
            known.block = known.block.take().map(DeviceBlock::come_back);
        }
        known.references += 1;
        match reference {
            Reference::Handle(handle) => {
                self.handles.entry(handle).or_insert(Handles { allocation, count: 0 }).count += 1;
            }
            Reference::Mapping { address, bytes } => {
                self.mappings.insert(address, Mapping { allocation, bytes });
            }
        }
    }

    /// Notes a reference that has been taken out of its table.
    fn take(&mut self, allocation: u64, reference: Reference) {
        if let Some(known) = self.allocations.get_mut(&allocation) {
            known.references -= 1;
            if known.references == 0 {
                known.block = known.block.take().map(DeviceBlock::leave);
            }
        }
        if self.has_room() {
            self.leaving.push(Leaving { thread: thread::slot(), allocation, reference });
        }
    }

    /// The lowest mapping that starts in `from..to`.
    fn first_mapping(&self, from: u64, to: u64) -> Option<(u64, Mapping)> {
        let search = || self.mappings.keys().copied().filter(|at| (from..to).contains(at)).min();
        let address = if self.mappings.contains_key(&from) { from } else { search()? };
        Some((address, *self.mappings.get(&address)?))
    }

    /// Settles the references that this thread took, until one turns out to have been a block's last.
    fn settle(&mut self, succeeded: bool) -> Option<DeviceBlock> {
        loop {
            let index =
                self.leaving.iter().rposition(|leaving| leaving.thread == thread::slot())?;
            let Leaving { allocation, reference, .. } = self.leaving.swap_remove(index);
            if !succeeded {
                self.add(allocation, reference);
            } else if self.allocations.get(&allocation).is_some_and(|it| it.references == 0)
                && self.leaving.iter().all(|other| other.allocation != allocation)
            {
                let Allocation { block, is_exported, .. } = self.allocations.remove(&allocation)?;
                if is_exported {
                    Heard::lose_track();
                }
                return block;
            }
        }
    }
}

fn with_memory<T>(work: impl FnOnce(&mut VirtualMemory) -> T) -> T {
    let _unmetered = Unmetered::begin();
    work(&mut MEMORY.lock())
}

pub(super) fn created(handle: u64, block: DeviceBlock) {
    let refused = with_memory(|memory| {
        if !memory.has_room() {
            return Some(block);
        }
        memory.numbered += 1;
        memory.allocations.insert(
            memory.numbered,
            Allocation { block: Some(block), references: 1, is_exported: false },
        );
        memory.handles.insert(handle, Handles { allocation: memory.numbered, count: 1 });
        None
    });
    if let Some(block) = refused {
        block.abandon();
    }
}

/// A handle that is not known is of host memory, or of another process's.
pub(super) fn mapped(address: u64, bytes: u64, handle: u64) {
    with_memory(|memory| {
        if let Some(&Handles { allocation, .. }) = memory.handles.get(&handle) {
            memory.add(allocation, Reference::Mapping { address, bytes });
        }
    });
}

/// The program has one more handle to the memory that is mapped around `address`.
pub(super) fn retained(handle: u64, address: u64) {
    with_memory(|memory| {
        let covers = |(start, it): &(&u64, &Mapping)| address.wrapping_sub(**start) < it.bytes;
        if let Some((_, &Mapping { allocation, .. })) = memory.mappings.iter().find(covers) {
            memory.add(allocation, Reference::Handle(handle));
        }
    });
}

pub(super) fn exported(handle: u64) {
    with_memory(|memory| {
        if let Some(Handles { allocation, .. }) = memory.handles.get(&handle)
            && let Some(known) = memory.allocations.get_mut(allocation)
        {
            known.is_exported = true;
        }
    });
}

/// An import of this process's own memory may give a handle that the program has already, and
/// that it will now release once more.
pub(super) fn imported(handle: u64) {
    with_memory(|memory| {
        if let Some(&Handles { allocation, .. }) = memory.handles.get(&handle) {
            memory.add(allocation, Reference::Handle(handle));
        }
    });
}

/// At the entry of a release.
pub(super) fn begin_release(handle: u64) {
    with_memory(|memory| {
        let Some(handles) = memory.handles.get_mut(&handle) else { return };
        handles.count -= 1;
        let Handles { allocation, count } = *handles;
        if count == 0 {
            memory.handles.remove(&handle);
        }
        memory.take(allocation, Reference::Handle(handle));
    });
}

/// At the entry of an unmapping, which may cover several mappings.
pub(super) fn begin_unmap(mut from: u64, bytes: u64) {
    let to = from.saturating_add(bytes);
    with_memory(|memory| {
        while from < to
            && let Some((address, Mapping { allocation, bytes })) = memory.first_mapping(from, to)
        {
            memory.mappings.remove(&address);
            memory.take(allocation, Reference::Mapping { address, bytes });
            from = address.saturating_add(bytes);
        }
    });
}

/// At the exit of either.
pub(super) fn finish(succeeded: bool) {
    while let Some(block) = with_memory(|memory| memory.settle(succeeded)) {
        block.be_gone();
    }
}
