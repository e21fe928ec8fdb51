//! CUPTI's subscriber, and the calls that the driver makes to it. Nothing here takes a lock, or
//! writes to memory that threads share while calls are made.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::{ptr, thread};

use crate::books::contexts::Context;
use crate::code::{self, Code};
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::thread::{current_context, thread_id};

pub const DRIVER_DOMAIN: u32 = 1;
pub const RESOURCE_DOMAIN: u32 = 3;
/// One more than the highest id in each domain.
const DRIVER_IDS: usize = 877;
const RESOURCE_IDS: usize = 26;
const CONTEXT_CREATED: u32 = 1;
const CONTEXT_ENDING: u32 = 2;
const ENTRY: u32 = 0;
const EXIT: u32 = 1;

/// A `CUpti_CallbackFunc`. It takes the subscriber's data, a domain, an id and the call's data.
pub type Callback = extern "C" fn(usize, u32, u32, *const c_void);

/// A `CUpti_CallbackData`.
#[repr(C)]
struct CallData {
    site: u32,
    function_name: *const c_char,
    parameters: *const c_void,
    result: *const Code,
    symbol_name: *const c_char,
    context: Handle,
    context_uid: u32,
    correlation_data: *mut u64,
    correlation_id: u32,
}

/// A `CUpti_ResourceData`.
#[repr(C)]
struct ResourceData {
    context: Handle,
    stream: Handle,
    descriptor: *const c_void,
}

pub struct Subscriber {
    callback: Callback,
    data: usize,
    calls: [AtomicBool; DRIVER_IDS],
    resources: [AtomicBool; RESOURCE_IDS],
}

/// Null, or a subscriber that is never freed: another thread may be about to call it.
static SUBSCRIBER: AtomicPtr<Subscriber> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
    static CALLS_HEARD: Cell<u32> = const { Cell::new(0) };
}

pub fn subscriber() -> Option<&'static Subscriber> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { SUBSCRIBER.load(Ordering::Acquire).as_ref() }
}

/// Replaces the subscriber with one that has enabled nothing, and returns its handle.
pub fn subscribe(callback: Callback, data: usize) -> Handle {
    let subscriber = Box::leak(Box::new(Subscriber {
        callback,
        data,
        calls: [const { AtomicBool::new(false) }; DRIVER_IDS],
        resources: [const { AtomicBool::new(false) }; RESOURCE_IDS],
    }));
    SUBSCRIBER.store(subscriber, Ordering::Release);
    subscriber.handle()
}

pub fn unsubscribe() {
    SUBSCRIBER.store(ptr::null_mut(), Ordering::Release);
}

pub fn is_in_callback() -> bool {
    IN_CALLBACK.get()
}

impl Subscriber {
    pub fn handle(&self) -> Handle {
        ptr::from_ref(self).addr()
    }

    /// What turns a callback on and off, if there is such a callback.
    pub fn switch(&self, domain: u32, id: u32) -> Option<&AtomicBool> {
        match domain {
            _ if id == 0 => None,
            DRIVER_DOMAIN => self.calls.get(id as usize),
            RESOURCE_DOMAIN => self.resources.get(id as usize),
            _ => None,
        }
    }

    fn call<T>(&self, domain: u32, id: u32, data: &T) {
        let data = ptr::from_ref(data).expose_provenance();
        let call = || {
            IN_CALLBACK.set(true);
            (self.callback)(self.data, domain, id, ptr::with_exposed_provenance(data));
            IN_CALLBACK.set(false);
        };
        if Quirk::CallbacksElsewhere.is_on() {
            thread::scope(|scope| drop(scope.spawn(call)));
        } else {
            call();
        }
    }
}

/// The subscriber, if it is to hear this callback.
fn hearer(domain: u32, id: u32) -> Option<&'static Subscriber> {
    let subscriber = subscriber()?;
    let is_enabled = subscriber.switch(domain, id)?.load(Ordering::Relaxed);
    (is_enabled && !is_in_callback()).then_some(subscriber)
}

/// Makes a driver call between its two callbacks. `name` ends with a NUL.
pub fn around<T>(id: u32, name: &str, parameters: &T, call: impl FnOnce() -> Code) -> Code {
    let Some(subscriber) = hearer(DRIVER_DOMAIN, id) else { return call() };
    CALLS_HEARD.set(CALLS_HEARD.get().wrapping_add(1));
    let context = current_context();
    // Neither means anything at the entry, and a subscriber that reads them there should fail.
    let (result, mut correlation_data) = (Cell::new(code::UNKNOWN), u64::MAX);
    let mut data = CallData {
        site: ENTRY,
        function_name: name.as_ptr().cast(),
        parameters: ptr::from_ref(parameters).cast(),
        result: result.as_ptr(),
        symbol_name: ptr::null(),
        context,
        context_uid: Context::with_handle(context).map_or(0, |context| context.uid),
        correlation_data: &raw mut correlation_data,
        correlation_id: ((thread_id() as u32) << 24) ^ CALLS_HEARD.get(),
    };
    subscriber.call(DRIVER_DOMAIN, id, &data);
    result.set(call());
    if hearer(DRIVER_DOMAIN, id).is_some_and(|still| ptr::eq(still, subscriber)) {
        data.site = EXIT;
        subscriber.call(DRIVER_DOMAIN, id, &data);
    }
    result.get()
}

pub fn context_created(context: Context) {
    tell_of(context, CONTEXT_CREATED);
}

/// Tells of a context's end while the context still works.
pub fn context_ending(context: Context) {
    if !Quirk::CallbacksMissContextEnd.is_on() {
        tell_of(context, CONTEXT_ENDING);
    }
}

fn tell_of(context: Context, id: u32) {
    if let Some(subscriber) = hearer(RESOURCE_DOMAIN, id) {
        let data = ResourceData { context: context.handle, stream: 0, descriptor: ptr::null() };
        subscriber.call(RESOURCE_DOMAIN, id, &data);
    }
}
