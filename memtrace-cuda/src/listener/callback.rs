//! What the listener does for each thing that it hears.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::block::{ContextSlot, DeviceBlock, Kind};
use super::call::{self, Call, Location, Supply};
use super::heard::Heard;
use super::sites::{self, Route};
use super::{blocks, virtual_memory};
use crate::captures::{self, Stream};
use crate::cupti::{
    CallData, DRIVER_DOMAIN, RESOURCE_DOMAIN, ResourceData, STATE_DOMAIN, Subscription,
};
use crate::events;
use crate::types::{Handle, code};
use memtrace_core::context::refusal;

pub(super) const CONTEXT_CREATED: u32 = 1;
pub(super) const CONTEXT_ENDING: u32 = 2;
/// In the state domain. After it CUPTI detaches from the process.
pub(super) const FATAL_ERROR: u32 = 1;

/// The results of `cuStreamEndCapture` after which the stream no longer captures: success, none
/// was under way, and the ways in which one is invalid.
const CAPTURE_IS_OVER: [i32; 6] = [0, 401, 901, 902, 904, 905];

/// Set before any callback is enabled.
pub(super) static SUBSCRIPTION: OnceLock<Subscription> = OnceLock::new();

/// # Safety
///
/// Only CUPTI calls it.
#[expect(unsafe_code, reason = "CUPTI passes raw pointers")]
pub(super) unsafe extern "C" fn hear(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let Some(cupti) = SUBSCRIPTION.get() else { return };
    if domain == DRIVER_DOMAIN {
        // SAFETY: this is what the domain tells. Its result is there at the exit, and its arguments
        // are those of the call with this id.
        let (data, result, call) = unsafe {
            let data = &*data.cast::<CallData>();
            let result = (data.site != 0).then(|| data.result.read());
            (data, result, Call::decode(id, data.arguments, result == Some(0)))
        };
        match (call, result) {
            (Some(call), None) => entered(cupti, call, data.context),
            (Some(call), Some(result)) => returned(cupti, call, data.context, result),
            (None, _) => {}
        }
    } else if domain == RESOURCE_DOMAIN {
        // SAFETY: this is what the domain tells.
        let context = unsafe { (*data.cast::<ResourceData>()).context };
        match id {
            CONTEXT_CREATED => drop(sites::add_context(cupti, context)),
            CONTEXT_ENDING => {
                events::end_with(context);
                captures::end_with(context);
                sites::remove_context(context, blocks::end_with);
            }
            _ => {}
        }
    } else if (domain, id) == (STATE_DOMAIN, FATAL_ERROR) {
        Heard::detach();
        events::forget_all();
        captures::forget_all();
    }
}

/// Whatever a call gives up is forgotten here, since by its exit another thread may have it.
#[inline]
fn entered(cupti: &Subscription, call: Call, context: Handle) {
    match call {
        Call::Free { address } => blocks::begin_free(address),
        Call::Release { handle } => virtual_memory::begin_release(handle),
        Call::Unmap { address, bytes } => virtual_memory::begin_unmap(address, bytes),
        Call::DestroyPool { pool } => sites::remove_pool(pool),
        Call::DestroyGreen { green } => {
            sites::remove_green(green).into_iter().for_each(events::end_with);
        }
        Call::BeginCapture { stream } => {
            follow_events(cupti);
            captures::begin(Stream::new(stream, context), context);
        }
        Call::EndCapture { stream } => captures::take_in_hand(Stream::new(stream, context)),
        Call::DestroyStream { stream } => {
            captures::take_in_hand(Stream::new(stream, context));
            sites::remove_stream(stream);
        }
        _ => {}
    }
}

#[inline]
fn returned(cupti: &Subscription, call: Call, context: Handle, result: i32) {
    let succeeded = result == 0;
    let on = |stream| Stream::new(stream, context);
    match call {
        Call::Allocate { address, bytes, supply } if succeeded || result == code::OUT_OF_MEMORY => {
            allocated(cupti, context, supply, bytes, succeeded.then_some(address));
        }
        Call::Free { address } => blocks::finish_free(address, succeeded),
        Call::Release { .. } | Call::Unmap { .. } => virtual_memory::finish(succeeded),
        Call::Create { handle, bytes, location: Location::Device(ordinal) } => {
            created(ordinal, handle, bytes, result);
        }
        Call::BeginCapture { .. } if !succeeded => captures::end_the_one_in_hand(),
        Call::EndCapture { .. } if CAPTURE_IS_OVER.contains(&result) => {
            captures::end_the_one_in_hand();
        }
        _ if !succeeded => {}
        Call::Create { location: Location::Unknown, .. } => Heard::lose_track(),
        Call::Export { handle } => virtual_memory::exported(handle),
        Call::Import { handle } => virtual_memory::imported(handle),
        Call::CreateGreen { green, ordinal } => sites::add_green(green, ordinal),
        Call::ConvertGreen { green, context } => sites::convert_green(green, context),
        Call::CreateGreenStream { stream, green } => sites::add_stream(stream, green),
        Call::Map { address, bytes, handle } => virtual_memory::mapped(address, bytes, handle),
        Call::Retain { handle, address } => virtual_memory::retained(handle, address),
        Call::GivePool { pool, location } => sites::add_pool(pool, location),
        Call::TrimGraphs { ordinal } => {
            Heard::of(ordinal).map(|device| device.graph_trims.fetch_add(1, SeqCst));
        }
        Call::CreateStream { stream } => sites::add_stream(stream, context),
        Call::DestroyStream { .. } => captures::end_the_one_in_hand(),
        Call::RecordEvent { event, stream } => captures::event_recorded(event, on(stream)),
        Call::AwaitEvent { event, stream } => captures::event_awaited(event, on(stream)),
        _ => {}
    }
}

/// An allocation has succeeded or, with no `address`, has found the memory full.
#[inline]
fn allocated(
    cupti: &Subscription,
    context: Handle,
    supply: Supply,
    bytes: u64,
    address: Option<u64>,
) {
    let route = match supply {
        // It will be the graph's, and holds nothing until that is launched.
        Supply::Pool { stream, .. } if captures::is_capturing(Stream::new(stream, context)) => {
            return;
        }
        // An empty block has no address of its own.
        _ if address == Some(0) => return,
        Supply::Pool { pool, stream } => Route { context, stream, pool },
        Supply::Plain | Supply::Managed => Route { context, ..Route::default() },
    };
    let Some(site) = sites::find(cupti, route) else {
        return address.map_or((), |_| Heard::lose_track());
    };
    let (kind, ends_with) = match (supply, site.pool) {
        (_, Some(Location::Host)) => return,
        (_, Some(Location::Unknown)) => return address.map_or((), |_| Heard::lose_track()),
        (_, Some(Location::Managed)) => (Kind::Managed, ContextSlot::NONE),
        (Supply::Pool { .. }, _) => (Kind::Pooled, ContextSlot::NONE),
        (Supply::Plain, _) => (Kind::Direct, site.context),
        (Supply::Managed, _) => (Kind::Managed, site.context),
    };
    match address {
        Some(address) => match DeviceBlock::new(site.device, ends_with, kind, bytes) {
            Some(block) => {
                blocks::insert(address, block);
                refusal::note_success(site.device.ledger);
            }
            None => Heard::lose_track(),
        },
        None if kind == Kind::Managed => {}
        None => refused(site.device, bytes),
    }
}

fn created(ordinal: usize, handle: u64, bytes: u64, result: i32) {
    let device = || Heard::get_or_add(ordinal);
    if result == 0 {
        match device().and_then(|it| DeviceBlock::new(it, ContextSlot::NONE, Kind::Direct, bytes)) {
            Some(block) => {
                virtual_memory::created(handle, block);
                device().inspect(|device| refusal::note_success(device.ledger));
            }
            None => Heard::lose_track(),
        }
    } else if let (code::OUT_OF_MEMORY, Some(device)) = (result, device()) {
        refused(device, bytes);
    }
}

/// The driver had no room for `bytes` of device memory. The program is about to be told.
#[cold]
fn refused(device: &'static Heard, bytes: u64) {
    refusal::report(device.ledger, bytes);
}

/// From the first capture on, hears the calls by which other streams join one.
fn follow_events(cupti: &Subscription) {
    static FOLLOWS: AtomicBool = AtomicBool::new(false);
    if !FOLLOWS.load(SeqCst) {
        for &id in call::FOR_CAPTURES {
            cupti.enable(DRIVER_DOMAIN, id);
        }
        FOLLOWS.store(true, SeqCst);
    }
}
