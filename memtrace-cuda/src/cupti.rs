//! CUPTI's callback interface. Results are CUPTI's own codes.

#![expect(unsafe_code, reason = "calls CUPTI")]

use std::ffi::{c_char, c_void};
use std::ptr;

use super::library::{self, Library};
use super::types::Handle;
use memtrace_core::base::sync::Lock;

pub(super) const DRIVER_DOMAIN: u32 = 1;
pub(super) const RESOURCE_DOMAIN: u32 = 3;
pub(super) const STATE_DOMAIN: u32 = 6;
/// The answer when another subscriber does not share CUPTI.
pub(super) const TAKEN: i32 = 39;

/// Takes the subscriber's own data, a domain, an id within it, and what the domain has to tell.
pub(super) type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

/// The start of `CUpti_CallbackData`, which the driver domain tells.
#[repr(C)]
pub(super) struct CallData {
    /// 0 at the call's entry, and 1 at its exit.
    pub(super) site: u32,
    function_name: *const c_char,
    /// The call's arguments, laid out as a C struct.
    pub(super) arguments: *const c_void,
    /// Valid at the exit.
    pub(super) result: *const i32,
    symbol_name: *const c_char,
    /// The thread's current context, or null.
    pub(super) context: Handle,
}

/// The start of `CUpti_ResourceData`, which the resource domain tells.
#[repr(C)]
pub(super) struct ResourceData {
    pub(super) context: Handle,
}

/// `CUpti_SubscriberParams`, as it is from CUPTI 13.2.
#[repr(C)]
struct SubscriberOptions {
    size: usize,
    name: *const c_char,
    rivals_name: *mut c_char,
    rivals_name_size: usize,
    allows_others: u8,
    padding: [u8; 7],
}

type SubscribeWithOptions =
    unsafe extern "C" fn(&mut Handle, Callback, *mut c_void, &mut SubscriberOptions) -> i32;

pub(super) struct Cupti {
    subscribe_with_options: Option<SubscribeWithOptions>,
    subscribe: unsafe extern "C" fn(&mut Handle, Callback, *mut c_void) -> i32,
    unsubscribe: unsafe extern "C" fn(Handle) -> i32,
    enable: unsafe extern "C" fn(u32, Handle, u32, u32) -> i32,
    device_id: unsafe extern "C" fn(Handle, &mut u32) -> i32,
}

impl Cupti {
    /// The error is the name of a function that the library lacks.
    pub(super) fn of(library: &Library) -> Result<Self, &'static str> {
        macro_rules! function {
            ($name:literal) => {
                // SAFETY: each field has the signature that `cupti.h` gives the name.
                unsafe { library.function($name) }.ok_or($name)?
            };
        }
        Ok(Self {
            // SAFETY: this is the signature that `cupti.h` gives the name.
            subscribe_with_options: unsafe { library.function("cuptiSubscribe_v2") },
            subscribe: function!("cuptiSubscribe"),
            unsubscribe: function!("cuptiUnsubscribe"),
            enable: function!("cuptiEnableCallback"),
            device_id: function!("cuptiGetDeviceId"),
        })
    }

    /// Subscribes beside other tools where CUPTI and the driver allow it, and otherwise alone.
    /// Nothing is heard until it is [enabled](Subscription::enable).
    pub(super) fn subscribe(self, callback: Callback) -> Result<Subscription, i32> {
        let handle =
            self.subscribe_shared(callback).map_or_else(|| self.subscribe_alone(callback), Ok)?;
        // memtrace may be part of a plugin, and CUPTI would go on calling it once it was unloaded.
        library::keep_loaded(callback as *const c_void);
        Ok(Subscription { cupti: self, handle, enabling: Lock::default() })
    }

    fn subscribe_shared(&self, callback: Callback) -> Option<Handle> {
        let (subscribe, mut handle) = (self.subscribe_with_options?, Handle::NULL);
        let mut options = SubscriberOptions {
            size: size_of::<SubscriberOptions>(),
            name: c"memtrace".as_ptr(),
            rivals_name: ptr::null_mut(),
            rivals_name_size: 0,
            allows_others: 1,
            padding: [0; 7],
        };
        // SAFETY: the callback is kept loaded and needs no data, and the options state their size.
        let code = unsafe { subscribe(&mut handle, callback, ptr::null_mut(), &mut options) };
        (code == 0).then_some(handle)
    }

    fn subscribe_alone(&self, callback: Callback) -> Result<Handle, i32> {
        let mut handle = Handle::NULL;
        // SAFETY: the callback is kept loaded, and needs no data.
        match unsafe { (self.subscribe)(&mut handle, callback, ptr::null_mut()) } {
            0 => Ok(handle),
            code => Err(code),
        }
    }
}

pub(super) struct Subscription {
    cupti: Cupti,
    handle: Handle,
    /// CUPTI leaves it to a subscriber to enable one callback at a time.
    enabling: Lock<()>,
}

impl Subscription {
    /// False if the library does not know the id.
    pub(super) fn enable(&self, domain: u32, id: u32) -> bool {
        let _turn = self.enabling.lock();
        // SAFETY: CUPTI checks the handle, the domain and the id, and no other thread is enabling.
        unsafe { (self.cupti.enable)(1, self.handle, domain, id) == 0 }
    }

    /// The ordinal of a live context's device. A callback may ask.
    pub(super) fn ordinal_of(&self, context: Handle) -> Option<usize> {
        let mut ordinal = 0;
        // SAFETY: CUPTI looks the context up, and writes one number.
        (unsafe { (self.cupti.device_id)(context, &mut ordinal) } == 0).then_some(ordinal as usize)
    }

    /// Leaves its place to another tool.
    pub(super) fn cancel(&self) {
        // SAFETY: CUPTI checks the handle.
        unsafe { (self.cupti.unsubscribe)(self.handle) };
    }
}
