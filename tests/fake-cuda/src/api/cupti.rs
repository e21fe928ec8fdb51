//! What the stand-in for CUPTI forwards to. The results are CUPTI's codes.

use std::sync::atomic::Ordering;

use super::entry::{companion_call, initialise};
use super::pointer::{In, Out, put};
use crate::books::contexts::Context;
use crate::callbacks::{self, Callback, DRIVER_DOMAIN, Subscriber};
use crate::code::{Code, Result, to_code};
use crate::driver::{self, Driver};
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::thread::current_context;

const INVALID_PARAMETER: Code = 1;
const INVALID_DEVICE: Code = 2;
const NOT_INITIALIZED: Code = 15;
const MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: Code = 39;

/// A `CUpti_SubscriberParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Options {
    size: usize,
    _names: [usize; 3],
    allows_others: u8,
}

fn subscriber_with(handle: Handle) -> Result<&'static Subscriber> {
    callbacks::subscribers().find(|it| it.handle() == handle).ok_or(INVALID_PARAMETER)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiSubscribe(
    handle: Out<Handle>,
    callback: Option<Callback>,
    data: usize,
) -> Code {
    companion_call("cuptiSubscribe", NOT_INITIALIZED, |driver| {
        subscribe(driver, handle, callback, data, false)
    })
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiSubscribe_v2(
    handle: Out<Handle>,
    callback: Option<Callback>,
    data: usize,
    options: In<Options>,
) -> Code {
    companion_call("cuptiSubscribe_v2", NOT_INITIALIZED, |driver| {
        let options = options.read();
        if options.is_some_and(|options| options.size != size_of::<Options>()) {
            return Err(INVALID_PARAMETER);
        }
        subscribe(driver, handle, callback, data, options.is_some_and(|it| it.allows_others != 0))
    })
}

fn subscribe(
    driver: &mut Driver,
    handle: Out<Handle>,
    callback: Option<Callback>,
    data: usize,
    allows_others: bool,
) -> Result {
    handle.check()?;
    let callback = callback.ok_or(INVALID_PARAMETER)?;
    if !driver.settings.has_gpu() {
        return Err(NOT_INITIALIZED);
    }
    let all_agree = callbacks::subscribers().all(|other| allows_others && other.allows_others);
    let cupti = &driver.settings.cupti;
    if cupti.is_taken || !all_agree || allows_others && !cupti.can_be_shared {
        return Err(MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    }
    if Quirk::SubscribeInitialises.is_on() {
        initialise(driver);
    }
    let subscriber = callbacks::subscribe(callback, data, allows_others);
    put(handle, subscriber.ok_or(MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)?)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiUnsubscribe(handle: Handle) -> Code {
    companion_call("cuptiUnsubscribe", NOT_INITIALIZED, |_| {
        subscriber_with(handle).map(callbacks::unsubscribe)
    })
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiEnableCallback(enable: u32, handle: Handle, domain: u32, id: u32) -> Code {
    let subscriber = subscriber_with(handle);
    if subscriber.is_ok_and(|it| it.is_enabling.swap(true, Ordering::SeqCst)) {
        driver::lock().broke("concurrent-enable");
        return INVALID_PARAMETER;
    }
    let code = companion_call("cuptiEnableCallback", NOT_INITIALIZED, |driver| {
        let is_lacking = domain == DRIVER_DOMAIN && driver.settings.cupti.lacks.contains(&id);
        let switch = subscriber?.switch(domain, id).filter(|_| !is_lacking);
        switch.ok_or(INVALID_PARAMETER)?.store(enable != 0, Ordering::Relaxed);
        Ok(())
    });
    if let Ok(subscriber) = subscriber {
        subscriber.is_enabling.store(false, Ordering::SeqCst);
    }
    code
}

/// Callbacks call it, so it takes no lock and is not counted.
#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetDeviceId(context: Handle, device: Out<u32>) -> Code {
    let context = Context::with_handle(if context == 0 { current_context() } else { context });
    to_code(context.ok_or(INVALID_DEVICE).and_then(|context| put(device, context.device as u32)))
}
