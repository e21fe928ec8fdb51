//! Contexts: their beginnings and ends, and each thread's stack of them.

use std::sync::{Mutex, PoisonError};

use super::entry::{call, when_initialised};
use super::pointer::{Out, put};
use crate::books::contexts::{Context, Contexts};
use crate::callbacks;
use crate::code::{self, Code, Result, to_code};
use crate::driver::{self, Driver};
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::thread::current_context;

/// A context's id is this plus its uid: nothing promises that CUPTI's number is the driver's.
const FIRST_ID: u64 = 1000;

/// What a call did to the set of contexts.
enum Change {
    None,
    Created(Context),
    /// The context is to end once the subscriber has been told.
    Ending(Context),
}

/// Runs a call that may create or end a context. Such calls take turns, callbacks included, so
/// that nothing retains a context whose end has been announced. Other calls go on meanwhile.
fn change(name: &'static str, body: impl FnOnce(&mut Driver) -> Result<Change>) -> Code {
    static TURN: Mutex<()> = Mutex::new(());
    to_code(when_initialised(name, |_| Ok(())).and_then(|()| {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let change = body(&mut driver::lock())?;
        match change {
            Change::None => {}
            Change::Created(context) => {
                driver::lock().count("contexts-created");
                callbacks::context_created(context);
            }
            Change::Ending(context) => {
                callbacks::context_ending(context);
                driver::lock().end_context(context);
            }
        }
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) -> Code {
    call("cuDevicePrimaryCtxGetState", |driver| {
        let device = driver.device(device)?;
        if Quirk::StateCreatesContext.is_on() {
            driver.contexts.retain_primary(device);
        }
        put(flags, 0)?;
        put(active, driver.contexts.primary(device).context.is_some().into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(handle: Out<Handle>, device: i32) -> Code {
    change("cuDevicePrimaryCtxRetain", |driver| {
        handle.check()?;
        let device = driver.device(device)?;
        let existed = driver.contexts.primary(device).context.is_some();
        let context = driver.contexts.retain_primary(device);
        put(handle, context.handle)?;
        Ok(if existed { Change::None } else { Change::Created(context) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Code {
    change("cuDevicePrimaryCtxRelease_v2", |driver| release(driver, driver.device(device)?))
}

fn release(driver: &mut Driver, device: usize) -> Result<Change> {
    match driver.contexts.release_primary(device) {
        Some(0) => Ok(end_primary(driver, device)),
        Some(_) => Ok(Change::None),
        None => {
            driver.broke("release-without-retain");
            Err(code::INVALID_CONTEXT)
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxReset_v2(device: i32) -> Code {
    change("cuDevicePrimaryCtxReset_v2", |driver| Ok(end_primary(driver, driver.device(device)?)))
}

fn end_primary(driver: &Driver, device: usize) -> Change {
    driver.contexts.primary(device).context.map_or(Change::None, Change::Ending)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(handle: Out<Handle>, _flags: u32, device: i32) -> Code {
    create("cuCtxCreate_v2", handle, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v4(
    handle: Out<Handle>,
    _options: usize,
    _flags: u32,
    device: i32,
) -> Code {
    create("cuCtxCreate_v4", handle, device)
}

fn create(name: &'static str, handle: Out<Handle>, device: i32) -> Code {
    change(name, |driver| {
        handle.check()?;
        let context = driver.contexts.create(driver.device(device)?)?;
        driver.thread().push(context.handle);
        put(handle, context.handle)?;
        Ok(Change::Created(context))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(handle: Handle) -> Code {
    change("cuCtxDestroy_v2", |driver| {
        let context = driver.contexts.get(handle).ok().filter(|_| !Contexts::is_primary(handle));
        let Some(context) = context else {
            driver.broke("release-without-retain");
            return Err(code::INVALID_CONTEXT);
        };
        if current_context() == handle {
            driver.thread().pop();
        }
        Ok(Change::Ending(context))
    })
}

/// A green context retains the primary one, whose memory it uses.
#[unsafe(no_mangle)]
extern "C" fn cuGreenCtxCreate(green: Out<Handle>, share: usize, device: i32, flags: u32) -> Code {
    #[repr(C)]
    struct Parameters(Out<Handle>, usize, i32, u32);
    callbacks::around(743, "cuGreenCtxCreate\0", &Parameters(green, share, device, flags), || {
        change("cuGreenCtxCreate", |driver| {
            green.check()?;
            let device = driver.device(device)?;
            let existed = driver.contexts.primary(device).context.is_some();
            let primary = driver.contexts.retain_primary(device);
            put(green, driver.contexts.create_green(primary)?)?;
            Ok(if existed { Change::None } else { Change::Created(primary) })
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGreenCtxDestroy(green: Handle) -> Code {
    callbacks::around(744, "cuGreenCtxDestroy\0", &green, || {
        change("cuGreenCtxDestroy", |driver| {
            let device = driver.contexts.destroy_green(green)?;
            release(driver, device)
        })
    })
}

pub fn from_green(driver: &mut Driver, handle: Out<Handle>, green: Handle) -> Result {
    let converted = Contexts::handle_of_green(green);
    driver.contexts.get(converted)?;
    put(handle, converted)
}

/// The context with this handle or, for 0, the current one.
fn identify(driver: &Driver, handle: Handle) -> Result<Context> {
    driver.contexts.get(if handle == 0 { current_context() } else { handle })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetId(handle: Handle, id: Out<u64>) -> Code {
    call("cuCtxGetId", |driver| {
        // The driver knows if the thread's own context has ended, but would follow a stale handle.
        let context = identify(driver, handle).inspect_err(|_| {
            if handle != 0 {
                driver.broke("stale-context");
            }
        })?;
        let repeats = Quirk::ContextIdRepeats.is_on();
        put(id, if repeats { context.handle as u64 } else { FIRST_ID + u64::from(context.uid) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Code {
    call("cuCtxGetDevice", |driver| put(device, identify(driver, 0)?.device as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice_v2(device: Out<i32>, handle: Handle) -> Code {
    call("cuCtxGetDevice_v2", |driver| put(device, identify(driver, handle)?.device as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(handle: Out<Handle>) -> Code {
    call("cuCtxGetCurrent", |_| put(handle, current_context()))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(handle: Handle) -> Code {
    call("cuCtxSetCurrent", |driver| {
        if handle == 0 {
            driver.thread().pop();
        } else {
            driver.contexts.slot(handle)?;
            driver.thread().pop();
            driver.thread().push(handle);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(handle: Handle) -> Code {
    call("cuCtxPushCurrent_v2", |driver| {
        driver.contexts.slot(handle)?;
        driver.thread().push(handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(handle: Out<Handle>) -> Code {
    call("cuCtxPopCurrent_v2", |driver| {
        let current = current_context();
        if current == 0 {
            driver.broke("pop-without-push");
            return Err(code::INVALID_CONTEXT);
        }
        if !Quirk::PopKeepsContext.is_on() {
            driver.thread().pop();
        }
        // The caller need not want the handle.
        put(handle, current).or(Ok(()))
    })
}
