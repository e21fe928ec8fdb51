//! Graphs, and the memory that their launches take.

use std::collections::BTreeMap;

use super::pools::Pool;
use crate::code::{Result, require};
use crate::handle::Handle;
use crate::settings::MAX_DEVICES;

#[derive(Clone, Copy)]
pub struct HostFunction {
    pub function: extern "C" fn(usize),
    pub data: usize,
}

/// A call that was captured.
#[derive(Clone, Copy)]
pub enum Node {
    Allocate { address: u64, bytes: u64 },
    Free { address: u64 },
    Host(HostFunction),
}

#[derive(Clone)]
pub struct Executable {
    pub nodes: Vec<Node>,
    /// Whether a launch first frees what the last one left allocated.
    pub frees_on_launch: bool,
}

/// One device's graph memory.
#[derive(Default)]
pub struct GraphMemory {
    /// Its use rises with launches, and falls only at a trim.
    pub pool: Pool,
    /// The bytes of each block that a launch allocated and nothing has freed, by address.
    allocated: BTreeMap<u64, u64>,
}

impl GraphMemory {
    /// Makes a launch's allocations and frees, or none of them if it fails.
    pub fn launch(&mut self, graph: &Executable, free_on_card: u64) -> Result {
        let mut allocated = self.allocated.clone();
        let mut bytes_now: u64 = allocated.values().sum();
        let mut peak = bytes_now;
        for &node in &graph.nodes {
            match node {
                Node::Allocate { address, bytes } => {
                    let earlier = allocated.insert(address, bytes);
                    require(earlier.is_none() || graph.frees_on_launch)?;
                    bytes_now += bytes - earlier.unwrap_or(0);
                    peak = peak.max(bytes_now);
                }
                Node::Free { address } => bytes_now -= allocated.remove(&address).unwrap_or(0),
                Node::Host(_) => {}
            }
        }
        self.pool.take(peak.saturating_sub(self.pool.used.current), free_on_card)?;
        self.allocated = allocated;
        Ok(())
    }

    pub fn free(&mut self, address: u64) {
        self.allocated.remove(&address);
    }

    pub fn trim(&mut self) {
        self.pool.used.set(self.allocated.values().sum());
        self.pool.trim(0);
    }
}

#[derive(Default)]
pub struct Graphs {
    pub captured: BTreeMap<Handle, Vec<Node>>,
    pub executables: BTreeMap<Handle, Executable>,
    /// By device.
    pub memory: [GraphMemory; MAX_DEVICES],
}
