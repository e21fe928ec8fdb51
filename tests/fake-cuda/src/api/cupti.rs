//! What the stand-in for CUPTI forwards to. The results are CUPTI's codes.

use std::sync::atomic::Ordering;

use super::entry::{companion_call, initialise};
use super::pointer::{Out, put};
use crate::books::contexts::Context;
use crate::callbacks::{self, Callback, DRIVER_DOMAIN, Subscriber};
use crate::code::{Code, Result, to_code};
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::thread::current_context;

const INVALID_PARAMETER: Code = 1;
const INVALID_DEVICE: Code = 2;
const NOT_INITIALIZED: Code = 15;
const MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: Code = 39;

fn subscriber_with(handle: Handle) -> Result<&'static Subscriber> {
    callbacks::subscriber().filter(|it| it.handle() == handle).ok_or(INVALID_PARAMETER)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiSubscribe(
    handle: Out<Handle>,
    callback: Option<Callback>,
    data: usize,
) -> Code {
    companion_call("cuptiSubscribe", NOT_INITIALIZED, |driver| {
        handle.check()?;
        let callback = callback.ok_or(INVALID_PARAMETER)?;
        if !driver.settings.has_gpu() {
            return Err(NOT_INITIALIZED);
        }
        if driver.settings.cupti_taken || callbacks::subscriber().is_some() {
            return Err(MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
        }
        if Quirk::SubscribeInitialises.is_on() {
            initialise(driver);
        }
        put(handle, callbacks::subscribe(callback, data))
    })
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiUnsubscribe(handle: Handle) -> Code {
    companion_call("cuptiUnsubscribe", NOT_INITIALIZED, |_| {
        subscriber_with(handle)?;
        callbacks::unsubscribe();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiEnableCallback(enable: u32, handle: Handle, domain: u32, id: u32) -> Code {
    companion_call("cuptiEnableCallback", NOT_INITIALIZED, |driver| {
        let is_lacking = domain == DRIVER_DOMAIN && driver.settings.cupti_lacks.contains(&id);
        let switch = subscriber_with(handle)?.switch(domain, id).filter(|_| !is_lacking);
        switch.ok_or(INVALID_PARAMETER)?.store(enable != 0, Ordering::Relaxed);
        Ok(())
    })
}

/// Callbacks call it, so it takes no lock and is not counted.
#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetDeviceId(context: Handle, device: Out<u32>) -> Code {
    let context = Context::with_handle(if context == 0 { current_context() } else { context });
    to_code(context.ok_or(INVALID_DEVICE).and_then(|context| put(device, context.device as u32)))
}
