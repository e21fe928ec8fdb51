//! Streams and syncs.

use super::entry::{call, when_initialised};
use super::pointer::{Out, put};
use crate::books::contexts::Contexts;
use crate::books::graphs::HostFunction;
use crate::books::streams::{Work, wait_for};
use crate::code::{self, Code, Result, to_code};
use crate::driver::{self, Driver};
use crate::handle::Handle;
use crate::quirk::Quirk;

const NON_BLOCKING: u32 = 1;

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Code {
    call("cuStreamCreate", |driver| {
        let context = driver.current()?;
        let handle = driver.handles.fresh();
        driver.streams.create(context.handle, handle, flags & NON_BLOCKING != 0);
        put(stream, handle)
    })
}

pub fn create_green(driver: &mut Driver, stream: Out<Handle>, green: Handle) -> Result {
    let primary = driver.contexts.get(Contexts::handle_of_green(green))?;
    let handle = driver.handles.fresh();
    driver.streams.create(primary.handle, handle, true);
    put(stream, handle)
}

pub fn destroy(driver: &mut Driver, stream: Handle) -> Result {
    let context = driver.current()?;
    driver.streams.destroy(context.handle, stream)
}

/// The only work that takes time here.
#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(
    stream: Handle,
    function: extern "C" fn(usize),
    data: usize,
) -> Code {
    call("cuLaunchHostFunc", |driver| {
        let device = driver.current()?.device;
        if Quirk::UsedLags.is_on() {
            let pool = driver.pools.current_of(device);
            pool.stale_used = Some(pool.used);
        }
        driver.stream(stream)?.launch(HostFunction { function, data });
        Ok(())
    })
}

/// Waits, without the lock, for the work that `select` picks on the device that `device_of` names.
/// Then the device's pools hand back their cache.
pub fn synchronize(
    name: &'static str,
    device_of: impl FnOnce(&mut Driver) -> Result<usize>,
    select: impl FnOnce(&mut Driver) -> Result<Vec<Work>>,
) -> Code {
    let begun = when_initialised(name, |driver| {
        let device = device_of(driver)?;
        driver.count(&format!("syncs.{device}"));
        Ok((device, select(driver)?))
    });
    to_code(begun.map(|(device, work)| {
        if !Quirk::SyncReturnsEarly.is_on() {
            wait_for(&work);
        }
        let mut driver = driver::lock();
        driver.pools.all_on(device).for_each(|pool| pool.stale_used = None);
        if !Quirk::SyncKeepsReserve.is_on() {
            driver.release_caches(device);
        }
    }))
}

fn current_device(driver: &mut Driver) -> Result<usize> {
    Ok(driver.current()?.device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Code {
    synchronize("cuCtxSynchronize", current_device, |driver| {
        let context = driver.current()?;
        driver.refuse_wait_during_capture(context)?;
        Ok(driver.streams.work_in(context.handle, |_| true))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    synchronize("cuStreamSynchronize", current_device, |driver| {
        if let Some(capture) = &mut driver.stream(stream)?.capture {
            capture.ruined = true;
            driver.broke("sync-during-capture");
            return Err(code::STREAM_CAPTURE_UNSUPPORTED);
        }
        driver.refuse_during_capture()?;
        driver.work_before(stream)
    })
}
