//! What a trace adds up to, by plain arithmetic, for memtrace's figures to be held against.

use std::collections::BTreeMap;

use super::format::{Call, Line};

const OUT_OF_MEMORY: i32 = 2;
const ON_DEVICE: u64 = 1;

/// The device's memory at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// The path of the scope that was open, which is empty outside scopes.
    pub path: String,
    /// What was in use.
    pub bytes: u64,
    /// Those bytes, by the path that allocated them.
    pub owners: BTreeMap<String, u64>,
}

/// A scope of the trace's, up to now or to its end.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Its name, after those of the scopes around it.
    pub path: String,
    /// What was in use when it began.
    pub bytes_at_start: u64,
    /// The most that was in use during it.
    pub peak_bytes: u64,
    /// How many blocks were allocated during it.
    pub allocations: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Address(u64),
    Handle(u64),
}

#[derive(Debug)]
struct Block {
    bytes: u64,
    owner: String,
    /// Its address or its handle, and each mapping of it.
    references: u32,
}

/// The sum of the lines so far.
#[derive(Debug, Default)]
pub struct Sum {
    /// The present.
    pub now: Moment,
    /// The first moment at which the most was in use.
    pub peak: Moment,
    /// The size of the last allocation that was refused, and that moment.
    pub refusal: Option<(u64, Moment)>,
    /// What is in use from pools.
    pub pool_bytes: u64,
    /// What is in use from `cuMemCreate`.
    pub virtual_bytes: u64,
    open: Vec<Scope>,
    blocks: BTreeMap<Name, Block>,
    /// The handle that is mapped at each address.
    mappings: BTreeMap<u64, u64>,
}

impl Sum {
    /// The sum of a whole trace.
    pub fn of(lines: &[Line]) -> Self {
        let mut sum = Self::default();
        for line in lines {
            sum.add(line);
        }
        sum
    }

    /// Gives the scope that the line closes, if it does.
    pub fn add(&mut self, line: &Line) -> Option<Scope> {
        match line {
            Line::Call(call) if call.result == 0 => self.call(call),
            Line::Call(call) if call.result == OUT_OF_MEMORY => {
                self.refusal = Some((call.size, self.now.clone()));
            }
            Line::Call(_) | Line::Mark { .. } => {}
            Line::Open { name } => {
                let Moment { path, bytes, .. } = &mut self.now;
                *path = if path.is_empty() { name.clone() } else { format!("{path}/{name}") };
                let (path, bytes) = (path.clone(), *bytes);
                self.open.push(Scope {
                    path,
                    bytes_at_start: bytes,
                    peak_bytes: bytes,
                    allocations: 0,
                });
            }
            Line::Close { .. } => {
                let closed = self.open.pop();
                self.now.path = self.open.last().map(|it| it.path.clone()).unwrap_or_default();
                return closed;
            }
        }
        None
    }

    fn call(&mut self, call: &Call) {
        let &Call { address, size, extra, .. } = call;
        match &*call.name {
            "cuMemAlloc_v2" => self.allocate(Name::Address(address), size),
            "cuMemFree_v2" if address != 0 => _ = self.release(Name::Address(address)),
            "cuMemAllocAsync" => {
                self.allocate(Name::Address(address), size);
                self.pool_bytes += size;
            }
            "cuMemFreeAsync" => self.pool_bytes -= self.release(Name::Address(address)),
            "cuMemCreate" => {
                assert_eq!(extra, ON_DEVICE, "no trace has virtual memory on the host");
                self.allocate(Name::Handle(address), size);
                self.virtual_bytes += size;
            }
            "cuMemRelease" => self.virtual_bytes -= self.release(Name::Handle(address)),
            "cuMemMap" => {
                self.mappings.insert(address, extra);
                self.blocks.get_mut(&Name::Handle(extra)).expect("it was created").references += 1;
            }
            "cuMemUnmap" => {
                let unmapped = self.mappings.extract_if(address..address + size, |_, _| true);
                for (_, handle) in unmapped.collect::<Vec<_>>() {
                    self.virtual_bytes -= self.release(Name::Handle(handle));
                }
            }
            _ => {}
        }
    }

    fn allocate(&mut self, name: Name, bytes: u64) {
        let owner = self.now.path.clone();
        *self.now.owners.entry(owner.clone()).or_default() += bytes;
        self.now.bytes += bytes;
        self.blocks.insert(name, Block { bytes, owner, references: 1 });
        for scope in &mut self.open {
            scope.peak_bytes = scope.peak_bytes.max(self.now.bytes);
            scope.allocations += 1;
        }
        if self.now.bytes > self.peak.bytes {
            self.peak = self.now.clone();
        }
    }

    /// Drops a reference, and gives the bytes that go with it.
    fn release(&mut self, name: Name) -> u64 {
        let block = self.blocks.get_mut(&name).expect("it was allocated");
        block.references -= 1;
        if block.references > 0 {
            return 0;
        }
        let bytes = block.bytes;
        *self.now.owners.get_mut(&block.owner).expect("it has an owner") -= bytes;
        self.now.owners.retain(|_, bytes| *bytes > 0);
        self.now.bytes -= bytes;
        self.blocks.remove(&name);
        bytes
    }
}
