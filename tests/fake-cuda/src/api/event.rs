//! Events, on a stream or on a whole context.

use std::process;

use super::entry::call;
use super::pointer::{Out, put};
use super::stream::synchronize;
use crate::books::events::Event;
use crate::books::streams::{LEGACY, PER_THREAD};
use crate::code::{self, Code, Result};
use crate::driver::Driver;
use crate::handle::Handle;
use crate::quirk::Quirk;

const DISABLE_TIMING: u32 = 2;

/// An event whose context has not ended. Once a new context has the handle of one that has, the
/// real driver crashes, and so does this one.
fn touch(driver: &mut Driver, handle: Handle) -> Result<&mut Event> {
    let context = driver.events.0.get(&handle).ok_or(code::INVALID_HANDLE)?.context;
    match driver.contexts.get(context.handle) {
        Ok(now) if now == context => driver.events.0.get_mut(&handle).ok_or(code::INVALID_HANDLE),
        Ok(_) => {
            eprintln!("fake-cuda: an event was used after a new context took its context's handle");
            process::abort()
        }
        Err(ended) => {
            driver.broke("stale-event");
            Err(ended)
        }
    }
}

/// An event, for a call that asks how far the device has got.
fn inspect(driver: &mut Driver, handle: Handle) -> Result<&mut Event> {
    let device = touch(driver, handle)?.context.device;
    driver.healthy(device)?;
    driver.refuse_during_capture()?;
    touch(driver, handle)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Code {
    call("cuEventCreate", |driver| {
        event.check()?;
        let context = driver.current()?;
        let (handle, has_timing) = (driver.handles.fresh(), flags & DISABLE_TIMING == 0);
        let created = Event { context, has_timing, recorded_at: None, after: Vec::new() };
        driver.events.0.insert(handle, created);
        put(event, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    call("cuEventDestroy_v2", |driver| {
        touch(driver, event)?;
        driver.events.0.remove(&event);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    call("cuEventRecord", |driver| {
        if stream == LEGACY || stream == PER_THREAD {
            let device = driver.current()?.device;
            driver.count(&format!("default-stream-events.{device}"));
        }
        let work = driver.work_before(stream)?;
        touch(driver, event)?.record(work);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxRecordEvent(context: Handle, event: Handle) -> Code {
    call("cuCtxRecordEvent", |driver| {
        let owner = touch(driver, event)?.context;
        let context = driver.working_context(context)?;
        if owner != context {
            return Err(code::INVALID_HANDLE);
        }
        driver.count(&format!("context-events.{}", context.device));
        driver.refuse_wait_during_capture(context)?;
        let work = driver.streams.work_in(context.handle, |stream| {
            let is_missed = stream.non_blocking && Quirk::ContextEventMissesNonBlocking.is_on();
            !is_missed && !Quirk::ContextEventReturnsEarly.is_on()
        });
        touch(driver, event)?.record(work);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Code {
    call("cuStreamWaitEvent", |driver| {
        let earlier = touch(driver, event)?.after.clone();
        driver.stream(stream)?.queued.extend(earlier);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Code {
    call("cuEventQuery", |driver| {
        let event = inspect(driver, event)?;
        if !event.is_reached() {
            return Err(code::NOT_READY);
        }
        let device = event.context.device;
        driver.pools.all_on(device).for_each(|pool| pool.stale_used = None);
        if Quirk::ContextEventReleasesCache.is_on() {
            driver.release_caches(device);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    synchronize(
        "cuEventSynchronize",
        |driver| Ok(touch(driver, event)?.context.device),
        |driver| Ok(inspect(driver, event)?.after.clone()),
    )
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Code {
    call("cuEventElapsedTime", |driver| put(milliseconds, elapsed_ms(driver, start, end)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Code {
    call("cuEventElapsedTime_v2", |driver| put(milliseconds, elapsed_ms(driver, start, end)?))
}

fn elapsed_ms(driver: &mut Driver, start: Handle, end: Handle) -> Result<f32> {
    let context = touch(driver, start)?.context;
    let mut reached_at = |handle| match inspect(driver, handle)? {
        event if event.context == context && event.has_timing && event.recorded_at.is_some() => {
            Ok(event.reached_at())
        }
        _ => Err(code::INVALID_HANDLE),
    };
    let (start, end) = reached_at(start)?.zip(reached_at(end)?).ok_or(code::NOT_READY)?;
    // One of the two differences saturates at 0.
    let seconds = (end - start).as_secs_f32() - (start - end).as_secs_f32();
    Ok(if Quirk::ElapsedTimeWrong.is_on() { 0.0 } else { seconds * 1000.0 })
}
