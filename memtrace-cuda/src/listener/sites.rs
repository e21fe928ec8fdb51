//! Which device a call allocates on: its pool's, or else its stream's, or else its context's.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::block::ContextSlot;
use super::call::Location;
use super::heard::Heard;
use crate::cupti::Subscription;
use crate::types::Handle;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::context::hash::{ByNumber, by_number, mixed};

const MEMOS: usize = 8;

static SITES: Lock<Sites> = Lock::new(Sites::new());
/// Counts changes of `SITES`.
static VERSION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Recent answers, so that threads that allocate write to nothing that they share.
    static RECENT: [Cell<Option<Memo>>; MEMOS] = const { [const { Cell::new(None) }; MEMOS] };
}

/// What a call names. Any of them may be null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) context: Handle,
    pub(super) stream: Handle,
    pub(super) pool: Handle,
}

/// Where a call's memory goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    pub(super) device: &'static Heard,
    pub(super) context: ContextSlot,
    /// Where its pool's memory lies, if the pool is known.
    pub(super) pool: Option<Location>,
}

#[derive(Clone, Copy)]
struct Memo {
    version: u64,
    route: Route,
    site: Site,
}

#[derive(Default)]
struct Sites {
    contexts: ByNumber<Site>,
    /// Each stream's context.
    streams: ByNumber<Handle>,
    pools: ByNumber<Location>,
    greens: Vec<Green>,
}

/// A green context: a share of a device's processors. Its memory is the primary context's.
struct Green {
    handle: Handle,
    /// The handle under which it is made current, once the program has asked for that.
    context: Option<Handle>,
    primary: Handle,
}

fn key(handle: Handle) -> u64 {
    handle.0 as u64
}

impl Sites {
    const fn new() -> Self {
        Self { contexts: by_number(), streams: by_number(), pools: by_number(), greens: Vec::new() }
    }

    /// The context whose memory a context, or a green one by either of its handles, allocates.
    fn holder(&self, handle: Handle) -> Handle {
        let green = self.greens.iter().find(|it| it.handle == handle || it.context == Some(handle));
        green.map_or(handle, |green| green.primary)
    }

    fn add_context(&mut self, context: Handle, device: &'static Heard) -> Option<()> {
        if !self.contexts.contains_key(&key(context)) {
            let is_free = |slot: &_| self.contexts.values().all(|site| site.context != *slot);
            let slot = ContextSlot::all().find(is_free)?;
            self.contexts.try_reserve(1).ok()?;
            self.contexts.insert(key(context), Site { device, context: slot, pool: None });
            device.contexts.fetch_add(1, Relaxed);
        }
        Some(())
    }

    fn find(&self, route: Route) -> Option<Site> {
        let context = self.streams.get(&key(route.stream)).copied().unwrap_or(route.context);
        let context = self.holder(context);
        let site = self.contexts.get(&key(context)).copied().or_else(|| self.the_only_device())?;
        let pool = self.pools.get(&key(route.pool)).copied();
        let device = match pool {
            Some(Location::Device(ordinal)) => Heard::get_or_add(ordinal)?,
            _ => site.device,
        };
        Some(Site { device, pool, ..site })
    }

    /// For a stream that is not known, on a thread with no context.
    fn the_only_device(&self) -> Option<Site> {
        let site = *self.contexts.values().next()?;
        self.contexts.values().all(|it| it.device.ordinal == site.device.ordinal).then_some(site)
    }
}

fn change<T>(edit: impl FnOnce(&mut Sites) -> T) -> T {
    let _unmetered = Unmetered::begin();
    let result = edit(&mut SITES.lock());
    VERSION.fetch_add(1, Release);
    result
}

fn remember<T>(table: &mut ByNumber<T>, handle: Handle, value: T) {
    match table.try_reserve(1) {
        Ok(()) => drop(table.insert(key(handle), value)),
        Err(_) => Heard::lose_track(),
    }
}

/// `None` if it cannot be told.
#[inline]
pub(super) fn find(cupti: &Subscription, route: Route) -> Option<Site> {
    let index = mixed(key(route.context) ^ key(route.stream) ^ key(route.pool)) as usize % MEMOS;
    let version = VERSION.load(Acquire);
    RECENT.with(|recent| match recent[index].get() {
        Some(memo) if (memo.version, memo.route) == (version, route) => Some(memo.site),
        _ => look_up(cupti, route).inspect(|&site| {
            recent[index].set(Some(Memo { version, route, site }));
        }),
    })
}

#[cold]
fn look_up(cupti: &Subscription, route: Route) -> Option<Site> {
    if route.context != Handle::NULL {
        meet(cupti, route.context);
    }
    let _unmetered = Unmetered::begin();
    SITES.lock().find(route)
}

/// If a context's creation was not heard, then neither may its blocks have been.
pub fn meet(cupti: &Subscription, context: Handle) {
    let sites = SITES.lock();
    let is_known = sites.contexts.contains_key(&key(sites.holder(context)));
    drop(sites);
    if !is_known {
        add_context(cupti, context).map(Heard::note_earlier_use);
    }
}

/// Gives the context's device, unless the context is dead.
pub(super) fn add_context(cupti: &Subscription, context: Handle) -> Option<&'static Heard> {
    let device = Heard::get_or_add(cupti.ordinal_of(context)?)?;
    if change(|sites| sites.add_context(context, device)).is_none() {
        Heard::lose_track();
    }
    Some(device)
}

/// Has `strike_off` end the context's blocks, and only then frees its slot for another.
pub(super) fn remove_context(context: Handle, strike_off: impl FnOnce(ContextSlot)) {
    let Some(site) = SITES.lock().contexts.get(&key(context)).copied() else { return };
    strike_off(site.context);
    change(|sites| {
        sites.streams.retain(|_, owner| *owner != context);
        if sites.contexts.remove(&key(context)).is_some() {
            site.device.contexts.fetch_sub(1, Relaxed);
        }
    });
}

/// A green context keeps the primary one alive, so that is the device's only context, or else
/// cannot be told from the others.
pub(super) fn add_green(handle: Handle, ordinal: usize) {
    change(|sites| {
        let mut on_device = sites.contexts.iter().filter(|(_, it)| it.device.ordinal == ordinal);
        match (on_device.next(), on_device.next()) {
            (Some((&primary, _)), None) if sites.greens.try_reserve(1).is_ok() => {
                sites.greens.push(Green {
                    handle,
                    context: None,
                    primary: Handle(primary as usize),
                });
            }
            _ => Heard::lose_track(),
        }
    });
}

pub(super) fn convert_green(handle: Handle, context: Handle) {
    change(|sites| {
        let green = sites.greens.iter_mut().filter(|green| green.handle == handle);
        green.for_each(|green| green.context = Some(context));
    });
}

/// Gives the handle under which it may have been current.
pub(super) fn remove_green(handle: Handle) -> Option<Handle> {
    change(|sites| sites.greens.extract_if(.., |green| green.handle == handle).next()?.context)
}

pub(super) fn add_stream(stream: Handle, context: Handle) {
    change(|sites| {
        let holder = sites.holder(context);
        remember(&mut sites.streams, stream, holder);
    });
}

pub(super) fn remove_stream(stream: Handle) {
    change(|sites| sites.streams.remove(&key(stream)));
}

pub(super) fn add_pool(pool: Handle, location: Location) {
    change(|sites| remember(&mut sites.pools, pool, location));
}

pub(super) fn remove_pool(pool: Handle) {
    change(|sites| sites.pools.remove(&key(pool)));
}
