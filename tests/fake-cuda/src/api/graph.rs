//! Graphs, their launches and their memory.

use super::entry::call;
use super::pointer::{Out, put};
use crate::books::graphs::{Executable, Node};
use crate::books::pools::Pool;
use crate::code::{self, Code, Result, require};
use crate::driver::Driver;
use crate::handle::Handle;
use crate::quirk::Quirk;

const AUTO_FREE_ON_LAUNCH: u64 = 1;

const USED: u32 = 0;
const USED_HIGH: u32 = 1;
const RESERVED: u32 = 2;
const RESERVED_HIGH: u32 = 3;

#[unsafe(no_mangle)]
extern "C" fn cuGraphCreate(graph: Out<Handle>, _flags: u32) -> Code {
    call("cuGraphCreate", |driver| {
        let handle = driver.handles.fresh();
        driver.graphs.captured.insert(handle, Vec::new());
        put(graph, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Code {
    call("cuGraphDestroy", |driver| require(driver.graphs.captured.remove(&graph).is_some()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(
    executable: Out<Handle>,
    graph: Handle,
    flags: u64,
) -> Code {
    call("cuGraphInstantiateWithFlags", |driver| {
        driver.current()?;
        let nodes = driver.graphs.captured.get(&graph).ok_or(code::INVALID_VALUE)?.clone();
        let (handle, frees_on_launch) = (driver.handles.fresh(), flags & AUTO_FREE_ON_LAUNCH != 0);
        driver.graphs.executables.insert(handle, Executable { nodes, frees_on_launch });
        put(executable, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Code {
    call("cuGraphExecDestroy", |driver| {
        require(driver.graphs.executables.remove(&executable).is_some())
    })
}

pub fn launch(driver: &mut Driver, executable: Handle, stream: Handle) -> Result {
    let device = driver.current()?.device;
    if driver.stream(stream)?.capture.is_some() {
        return Err(code::STREAM_CAPTURE_UNSUPPORTED);
    }
    let graph = driver.graphs.executables.get(&executable).ok_or(code::INVALID_VALUE)?.clone();
    let free_on_card = driver.free_on_card(device);
    driver.graphs.memory[device].launch(&graph, free_on_card)?;
    for node in graph.nodes {
        if let Node::Host(function) = node {
            driver.stream(stream)?.launch(function);
        }
    }
    Ok(())
}

/// The device, if its graph memory may be looked at now.
fn visit(driver: &mut Driver, ordinal: i32) -> Result<usize> {
    let device = driver.with_pools(ordinal)?;
    driver.healthy(device)?;
    driver.refuse_during_capture()?;
    Ok(device)
}

pub fn trim(driver: &mut Driver, device: i32) -> Result {
    let device = visit(driver, device)?;
    driver.graphs.memory[device].trim();
    driver.count("pool-changes");
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetGraphMemAttribute(device: i32, attribute: u32, value: Out<u64>) -> Code {
    call("cuDeviceGetGraphMemAttribute", |driver| {
        let device = visit(driver, device)?;
        let Pool { used, reserved, .. } = driver.graphs.memory[device].pool;
        let answer = match attribute {
            USED => used.current,
            USED_HIGH => used.high,
            RESERVED => reserved.current,
            RESERVED_HIGH => reserved.high,
            _ => return Err(code::INVALID_VALUE),
        };
        put(value, if Quirk::GraphMemoryHidden.is_on() { 0 } else { answer })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceSetGraphMemAttribute(
    device: i32,
    attribute: u32,
    value: Option<&u64>,
) -> Code {
    call("cuDeviceSetGraphMemAttribute", |driver| {
        let device = visit(driver, device)?;
        let pool = &mut driver.graphs.memory[device].pool;
        match (attribute, value) {
            (USED_HIGH, Some(0)) => pool.used.reset(),
            (RESERVED_HIGH, Some(0)) => pool.reserved.reset(),
            _ => {
                driver.broke("bad-pool-write");
                return Err(code::INVALID_VALUE);
            }
        }
        Ok(())
    })
}
