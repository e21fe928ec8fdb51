//! CUPTI's subscribers, and the calls that the driver makes to them. Nothing here takes a lock, or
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
const STATE_DOMAIN: u32 = 6;
/// One more than the highest id in each domain.
const DRIVER_IDS: usize = 877;
const RESOURCE_IDS: usize = 26;
const STATE_IDS: usize = 4;
const MAX_SUBSCRIBERS: usize = 2;
const FATAL_ERROR: u32 = 1;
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

/// A `CUpti_StateData`.
#[repr(C)]
struct StateData {
    result: Code,
    message: *const c_char,
}

pub struct Subscriber {
    callback: Callback,
    data: usize,
    /// Whether it asked to share CUPTI.
    pub allows_others: bool,
    /// Whether a thread is inside `cuptiEnableCallback` for it.
    pub is_enabling: AtomicBool,
    calls: [AtomicBool; DRIVER_IDS],
    resources: [AtomicBool; RESOURCE_IDS],
    states: [AtomicBool; STATE_IDS],
}

/// Each is null, or a subscriber that is never freed: another thread may be about to call it.
static SUBSCRIBERS: [AtomicPtr<Subscriber>; MAX_SUBSCRIBERS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_SUBSCRIBERS];

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
    static CALLS_HEARD: Cell<u32> = const { Cell::new(0) };
}

pub fn subscribers() -> impl Iterator<Item = &'static Subscriber> {
    // SAFETY: each pointer is null or a leaked box.
    SUBSCRIBERS.iter().filter_map(|place| unsafe { place.load(Ordering::Acquire).as_ref() })
}

/// Adds a subscriber that has enabled nothing, if there is room, and returns its handle. The caller
/// holds the driver's lock.
pub fn subscribe(callback: Callback, data: usize, allows_others: bool) -> Option<Handle> {
    let place = SUBSCRIBERS.iter().find(|place| place.load(Ordering::Acquire).is_null())?;
    let subscriber = Box::leak(Box::new(Subscriber {
        callback,
        data,
        allows_others,
        is_enabling: AtomicBool::new(false),
        calls: [const { AtomicBool::new(false) }; DRIVER_IDS],
        resources: [const { AtomicBool::new(false) }; RESOURCE_IDS],
        states: [const { AtomicBool::new(false) }; STATE_IDS],
    }));
    place.store(subscriber, Ordering::Release);
    Some(subscriber.handle())
}

pub fn unsubscribe(subscriber: &Subscriber) {
    for place in &SUBSCRIBERS {
        if ptr::eq(place.load(Ordering::Acquire), subscriber) {
            place.store(ptr::null_mut(), Ordering::Release);
        }
    }
}

/// Tells of a fatal error, after which nobody hears anything.
pub fn detach() {
    let data = StateData { result: code::UNKNOWN, message: c"a simulated fatal error".as_ptr() };
    hearers(STATE_DOMAIN, FATAL_ERROR).for_each(|it| it.call(STATE_DOMAIN, FATAL_ERROR, &data));
    subscribers().for_each(unsubscribe);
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
            STATE_DOMAIN => self.states.get(id as usize),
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

/// The subscribers that are to hear this callback.
fn hearers(domain: u32, id: u32) -> impl Iterator<Item = &'static Subscriber> {
    subscribers().filter(move |subscriber| {
        subscriber.switch(domain, id).is_some_and(|switch| switch.load(Ordering::Relaxed))
            && !is_in_callback()
    })
}

/// Makes a driver call between each subscriber's two callbacks. `name` ends with a NUL.
pub fn around<T>(id: u32, name: &str, parameters: &T, call: impl FnOnce() -> Code) -> Code {
    let mut hearers = hearers(DRIVER_DOMAIN, id);
    match [(); MAX_SUBSCRIBERS].map(|()| hearers.next()) {
        [None, _] => call(),
        [Some(only), None] => around_for(only, id, name, parameters, call),
        [Some(first), Some(second)] => around_for(first, id, name, parameters, || {
            around_for(second, id, name, parameters, call)
        }),
    }
}

fn around_for<T>(
    subscriber: &Subscriber,
    id: u32,
    name: &str,
    parameters: &T,
    call: impl FnOnce() -> Code,
) -> Code {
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
    if hearers(DRIVER_DOMAIN, id).any(|still| ptr::eq(still, subscriber)) {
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
    for subscriber in hearers(RESOURCE_DOMAIN, id) {
        let data = ResourceData { context: context.handle, stream: 0, descriptor: ptr::null() };
        subscriber.call(RESOURCE_DOMAIN, id, &data);
    }
}
