//! Allocations and frees. A pool counts bytes at the call, however much work is queued.

use super::entry::call;
use super::pointer::{Out, put};
use crate::books::blocks::{ALIGNMENT, Block, Owner};
use crate::books::graphs::Node;
use crate::code::{self, Code, Result, require};
use crate::driver::Driver;
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::thread::current_context;

/// Managed memory may exceed the card, but not this.
const MAX_MANAGED_BYTES: u64 = 1 << 40;

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) -> Code {
    call("cuMemGetInfo_v2", |driver| {
        let device = driver.current()?.device;
        driver.refuse_during_capture()?;
        put(free, driver.free_on_card(device))?;
        put(total, driver.settings.cards[device].total)
    })
}

pub fn allocate(driver: &mut Driver, address: Out<u64>, bytes: u64) -> Result {
    address.check()?;
    let context = driver.current()?;
    driver.refuse_during_capture()?;
    driver.require_room(context.device, bytes)?;
    put(address, driver.blocks.insert(Owner::Plain(context.handle), context.device, bytes))
}

pub fn allocate_pitched(
    driver: &mut Driver,
    address: Out<u64>,
    pitch: Out<u64>,
    width: u64,
    height: u64,
    element_bytes: u32,
) -> Result {
    pitch.check()?;
    require([4, 8, 16].contains(&element_bytes))?;
    let row = width.checked_next_multiple_of(ALIGNMENT).ok_or(code::OUT_OF_MEMORY)?;
    allocate(driver, address, row.saturating_mul(height))?;
    put(pitch, row)
}

pub fn allocate_managed(driver: &mut Driver, address: Out<u64>, bytes: u64, flags: u32) -> Result {
    address.check()?;
    require(bytes > 0 && [1, 2].contains(&flags))?;
    let context = driver.current()?;
    driver.refuse_during_capture()?;
    if bytes > MAX_MANAGED_BYTES {
        return Err(code::OUT_OF_MEMORY);
    }
    put(address, driver.blocks.insert(Owner::Managed(context.handle), context.device, bytes))
}

/// Frees any block. A pool goes on counting one of its own as used, as the real driver's does.
pub fn free(driver: &mut Driver, address: u64) -> Result {
    driver.current()?;
    driver.refuse_during_capture()?;
    if address != 0 {
        match *driver.blocks.get(address)? {
            Block { owner: Owner::Graph, device, .. } => driver.graphs.memory[device].free(address),
            _ => driver.blocks.remove(address),
        }
    }
    Ok(())
}

pub fn allocate_async(
    driver: &mut Driver,
    address: Out<u64>,
    bytes: u64,
    stream: Handle,
) -> Result {
    let device = driver.current()?.device;
    let pool = driver.pools.current[driver.with_pools(device as i32)?];
    allocate_from_pool(driver, address, bytes, pool, stream)
}

pub fn allocate_from_pool(
    driver: &mut Driver,
    address: Out<u64>,
    bytes: u64,
    pool: Handle,
    stream: Handle,
) -> Result {
    address.check()?;
    let device = driver.pools.get(pool)?.device;
    let is_captured = driver.stream(stream)?.capture.is_some();
    if bytes == 0 {
        return put(address, 0);
    }
    if bytes > driver.settings.cards[device].total {
        return Err(code::OUT_OF_MEMORY);
    }
    if !is_captured || Quirk::CaptureAllocatesAtOnce.is_on() {
        let free_on_card = driver.free_on_card(device);
        driver.pools.get(pool)?.take(bytes, free_on_card)?;
    }
    let owner = if is_captured { Owner::Graph } else { Owner::Pool(pool) };
    let block = driver.blocks.insert(owner, device, bytes);
    if is_captured && let Some(capture) = &mut driver.stream(stream)?.capture {
        capture.nodes.push(Node::Allocate { address: block, bytes });
    }
    put(address, block)
}

/// It needs no context: cudarc frees a slice on whichever thread drops it, and binds none first.
pub fn free_async(driver: &mut Driver, address: u64, stream: Handle) -> Result {
    if address == 0 {
        return Ok(());
    }
    let &Block { owner, device, bytes, .. } = driver.blocks.get(address)?;
    if let Some(capture) = driver.streams.capture_on(current_context(), stream) {
        require(owner == Owner::Graph)?;
        capture.nodes.push(Node::Free { address });
        return Ok(());
    }
    match owner {
        Owner::Graph => driver.graphs.memory[device].free(address),
        Owner::Pool(pool) => {
            driver.pools.give_back(pool, bytes);
            driver.blocks.remove(address);
        }
        Owner::Plain(_) | Owner::Managed(_) => driver.blocks.remove(address),
    }
    Ok(())
}

pub fn allocate_pinned(driver: &mut Driver, address: Out<usize>, bytes: usize) -> Result {
    address.check()?;
    let context = driver.current()?;
    driver.refuse_during_capture()?;
    put(address, driver.pinned.allocate(context.handle, bytes)?)
}

pub fn free_pinned(driver: &mut Driver, address: usize) -> Result {
    driver.refuse_during_capture()?;
    driver.pinned.free(address)
}
