//! Contexts. A handle names a slot, which one context after another may fill.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::code::{self, Result};
use crate::handle::Handle;
use crate::settings::MAX_DEVICES;

/// A context's handle is this plus its slot. Device N's primary context has slot N.
const FIRST_CONTEXT: Handle = 0xc000;
const MAX_CONTEXTS: usize = 256;
/// A green context's own handle is this much above the one under which it is made current.
const GREEN_OFFSET: Handle = 0x800;

/// The context in each slot, for callbacks, which take no lock: its uid times [`MAX_DEVICES`] plus
/// its device, or 0 for none.
static PUBLISHED: [AtomicU32; MAX_CONTEXTS] = [const { AtomicU32::new(0) }; MAX_CONTEXTS];

/// A context that has not ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Context {
    pub handle: Handle,
    pub device: usize,
    /// No other context of the process has had it.
    pub uid: u32,
}

impl Context {
    /// The context that has this handle now. It takes no lock.
    pub fn with_handle(handle: Handle) -> Option<Self> {
        let published = PUBLISHED.get(handle.wrapping_sub(FIRST_CONTEXT))?.load(Ordering::Acquire);
        let (uid, device) = (published / MAX_DEVICES as u32, published as usize % MAX_DEVICES);
        (uid != 0).then_some(Self { handle, device, uid })
    }
}

fn publish(index: usize, Context { device, uid, .. }: Context) {
    PUBLISHED[index].store(uid * MAX_DEVICES as u32 + device as u32, Ordering::Release);
}

#[derive(Default)]
pub struct Slot {
    pub context: Option<Context>,
    /// Retains of a primary context. A reset ends the context and leaves these.
    pub references: u64,
    /// For a green context, the device whose primary context it stands for.
    green_on: Option<usize>,
}

pub struct Contexts {
    slots: Vec<Slot>,
    created: u32,
}

impl Contexts {
    pub fn new() -> Self {
        Self { slots: (0..MAX_DEVICES).map(|_| Slot::default()).collect(), created: 0 }
    }

    pub fn is_primary(handle: Handle) -> bool {
        handle.wrapping_sub(FIRST_CONTEXT) < MAX_DEVICES
    }

    pub fn primary(&self, device: usize) -> &Slot {
        &self.slots[device]
    }

    pub fn slot(&self, handle: Handle) -> Result<&Slot> {
        self.slots.get(handle.wrapping_sub(FIRST_CONTEXT)).ok_or(code::INVALID_CONTEXT)
    }

    pub fn get(&self, handle: Handle) -> Result<Context> {
        let slot = self.slot(handle)?;
        let slot = slot.green_on.map_or(slot, |device| self.primary(device));
        slot.context.ok_or(code::CONTEXT_IS_DESTROYED)
    }

    pub fn count_on(&self, device: usize) -> u64 {
        let alive = self.slots.iter().filter_map(|slot| slot.context);
        alive.filter(|context| context.device == device).count() as u64
    }

    /// Adds a reference to a device's primary context, and creates it if there is none.
    pub fn retain_primary(&mut self, device: usize) -> Context {
        self.slots[device].references += 1;
        self.slots[device].context.unwrap_or_else(|| self.fill(device, device))
    }

    /// Drops a reference, and returns how many are left.
    pub fn release_primary(&mut self, device: usize) -> Option<u64> {
        let references = &mut self.slots[device].references;
        *references = references.checked_sub(1)?;
        Some(*references)
    }

    /// Creates a context that is not primary, with the handle of an ended one if there is any.
    pub fn create(&mut self, device: usize) -> Result<Context> {
        let index = self.vacant_slot()?;
        Ok(self.fill(index, device))
    }

    /// Returns the green context's own handle.
    pub fn create_green(&mut self, primary: Context) -> Result<Handle> {
        let index = self.vacant_slot()?;
        self.slots[index].green_on = Some(primary.device);
        publish(index, primary);
        Ok(FIRST_CONTEXT + index + GREEN_OFFSET)
    }

    /// The handle under which a green context is made current.
    pub fn handle_of_green(green: Handle) -> Handle {
        green.wrapping_sub(GREEN_OFFSET)
    }

    /// Returns its device.
    pub fn destroy_green(&mut self, green: Handle) -> Result<usize> {
        let index = Self::handle_of_green(green).wrapping_sub(FIRST_CONTEXT);
        let device = self.slots.get_mut(index).and_then(|slot| slot.green_on.take());
        device
            .inspect(|_| PUBLISHED[index].store(0, Ordering::Release))
            .ok_or(code::INVALID_CONTEXT)
    }

    fn vacant_slot(&mut self) -> Result<usize> {
        let is_vacant = |&index: &usize| {
            self.slots.get(index).is_none_or(|it| it.context.is_none() && it.green_on.is_none())
        };
        let index = (MAX_DEVICES..MAX_CONTEXTS).find(is_vacant).ok_or(code::OUT_OF_MEMORY)?;
        if index == self.slots.len() {
            self.slots.push(Slot::default());
        }
        Ok(index)
    }

    fn fill(&mut self, index: usize, device: usize) -> Context {
        self.created += 1;
        let context = Context { handle: FIRST_CONTEXT + index, device, uid: self.created };
        self.slots[index].context = Some(context);
        publish(index, context);
        context
    }

    pub fn end(&mut self, context: Context) {
        let index = context.handle - FIRST_CONTEXT;
        self.slots[index].context = None;
        PUBLISHED[index].store(0, Ordering::Release);
    }
}
