//! A small CUPTI subscriber: another tool, a benchmark's baseline, or a witness of the callbacks.

#![expect(unsafe_code, reason = "calls CUPTI by name, and reads what it points to")]
#![expect(clippy::missing_errors_doc, reason = "each fails with CUPTI's code")]

use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use crate::call;
use crate::client::context::Context;
use crate::library::{Answer, output};

/// The domain of the driver's calls.
pub const DRIVER: u32 = 1;
/// The domain of contexts' beginnings and ends.
pub const RESOURCE: u32 = 3;

/// A `CUpti_CallbackFunc`. It takes the subscriber's data, a domain, an id and the call's data.
pub type Callback = extern "C" fn(usize, u32, u32, *const c_void);

/// A subscriber's handle.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Subscriber(usize);

impl Subscriber {
    /// `cuptiSubscribe`.
    pub fn new(callback: Callback) -> Answer<Self> {
        // SAFETY: these are the function's parameters.
        output(|out| unsafe { call!(cuptiSubscribe(out, callback, 0_usize)) })
    }

    /// A subscriber whose callback does nothing.
    pub fn idle() -> Answer<Self> {
        extern "C" fn nothing(_: usize, _: u32, _: u32, _: *const c_void) {}
        Self::new(nothing)
    }

    /// A subscriber to every callback, which keeps what it hears for [`take_heard`].
    pub fn witness() -> Answer<Self> {
        Self::new(witness)?.hearing_everything()
    }

    /// A [witness](Self::witness) that asks `cuptiSubscribe_v2` to allow other subscribers.
    pub fn sharing_witness() -> Answer<Self> {
        // A `CUpti_SubscriberParams`: its size, no names, and the request.
        let (mut options, callback): ([usize; 5], Callback) = ([40, 0, 0, 0, 1], witness);
        // SAFETY: these are the function's parameters.
        output(|out| unsafe { call!(cuptiSubscribe_v2(out, callback, 0_usize, &raw mut options)) })
            .and_then(Self::hearing_everything)
    }

    fn hearing_everything(self) -> Answer<Self> {
        (1..=2).try_for_each(|id| self.enable(RESOURCE, id))?;
        (1..=721).try_for_each(|id| self.enable(DRIVER, id))?;
        Ok(self)
    }

    /// `cuptiEnableCallback`.
    pub fn enable(self, domain: u32, id: u32) -> Answer {
        // SAFETY: these are the function's parameters.
        unsafe { call!(cuptiEnableCallback(1_u32, self, domain, id)) }
    }

    /// `cuptiUnsubscribe`.
    pub fn unsubscribe(self) -> Answer {
        // SAFETY: this is the function's parameter.
        unsafe { call!(cuptiUnsubscribe(self)) }
    }
}

/// `cuptiGetDeviceId`.
pub fn device_of(context: Context) -> Answer<u32> {
    // SAFETY: these are the function's parameters.
    output(|out| unsafe { call!(cuptiGetDeviceId(context, out)) })
}

/// A call that returned, or a context's beginning or end.
#[derive(Clone, Debug)]
pub struct Heard {
    /// The function's name, `created` or `ending`.
    pub name: String,
    /// The callback's id in its domain.
    pub id: u32,
    /// What the call returned.
    pub result: i32,
    /// The size of an allocation, or of a pitched one's rows.
    pub bytes: Option<u64>,
    /// What a successful allocation wrote through its first parameter.
    pub allocated: Option<u64>,
    /// The thread's context, or the one that began or is ending.
    pub context: Context,
    /// CUPTI's number for a call's context.
    pub context_uid: u32,
    /// The answer of [`device_of`] inside the callback.
    pub device: Answer<u32>,
    /// The thread that the callback ran on.
    pub thread: ThreadId,
}

static HEARD: Mutex<Vec<Heard>> = Mutex::new(Vec::new());

/// What the [witness](Subscriber::witness) heard since the last call of this function.
pub fn take_heard() -> Vec<Heard> {
    std::mem::take(&mut HEARD.lock().expect("nothing panicked"))
}

/// A `CUpti_CallbackData`.
#[repr(C)]
struct CallData {
    is_exit: u32,
    name: *const c_char,
    parameters: *const u64,
    result: *const i32,
    symbol: *const c_char,
    context: Context,
    context_uid: u32,
    correlation_data: *mut u64,
    correlation_id: u32,
}

extern "C" fn witness(_: usize, domain: u32, id: u32, data: *const c_void) {
    let heard = |name: &str, context| Heard {
        name: name.to_owned(),
        id,
        result: 0,
        bytes: None,
        allocated: None,
        context,
        context_uid: 0,
        device: device_of(context),
        thread: thread::current().id(),
    };
    // SAFETY: CUPTI passes the domain's data, whose pointers last for the callback. A resource's
    // starts with its context, and an allocation's parameters with its output and its size.
    let heard = unsafe {
        if domain == RESOURCE {
            heard(if id == 1 { "created" } else { "ending" }, *data.cast())
        } else {
            let call = &*data.cast::<CallData>();
            if call.is_exit == 0 {
                return call.correlation_data.write(u64::from(call.correlation_id));
            }
            assert_eq!(
                *call.correlation_data,
                u64::from(call.correlation_id),
                "no entry came first"
            );
            let name = CStr::from_ptr(call.name).to_string_lossy();
            let allocates =
                name == "cuMemCreate" || name.contains("Alloc") && !name.contains("Retain");
            let size_place = if name.contains("Pitch") { 2 } else { 1 };
            Heard {
                result: *call.result,
                bytes: allocates.then(|| *call.parameters.add(size_place)),
                allocated: (allocates && *call.result == 0)
                    .then(|| **call.parameters.cast::<*const u64>()),
                context_uid: call.context_uid,
                ..heard(&name, call.context)
            }
        }
    };
    HEARD.lock().expect("nothing panicked").push(heard);
}
