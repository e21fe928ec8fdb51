//! What a call's path held as the call began, which leaks are judged by.

use crate::context::path::Holder;
use crate::context::{self, Ledger};
use crate::model::held::{Held, HeldAtEntry, HeldOnDevice};

#[derive(Debug, Default)]
pub(super) struct HeldBefore {
    pub(super) heap: HeldAtEntry,
    /// Empty while no call is open.
    devices: Vec<HeldOnDevice>,
}

impl HeldBefore {
    /// A `fast` scope that keeps off the devices pays nothing for them.
    #[inline(always)]
    pub(super) fn open(&mut self, holder: &Holder, is_fast: bool) {
        self.heap = HeldAtEntry { open_futures: context::open_futures(), ..holder.held_on_heap() };
        if (!is_fast || holder.has_used_a_device()) && context::own_vram_is_known() {
            self.open_on_devices(holder);
        }
    }

    #[inline(never)]
    fn open_on_devices(&mut self, holder: &Holder) {
        self.devices = on_devices(holder);
    }

    /// A path with no `holder` of its own has no figures.
    #[inline]
    pub(super) fn take_devices(&mut self, holder: Option<&Holder>) -> Vec<HeldOnDevice> {
        let mut devices = std::mem::take(&mut self.devices);
        let Some(holder) = holder.filter(|_| context::own_vram_is_known()) else {
            return Vec::new();
        };
        if devices.is_empty() && holder.has_used_a_device() {
            // This call was the first to use a device, so its path held nothing there before.
            devices = on_devices(holder);
            for device in &mut devices {
                device.held.own = Held::default();
            }
        }
        devices
    }
}

fn on_devices(holder: &Holder) -> Vec<HeldOnDevice> {
    let on = |(ordinal, _)| Some(HeldOnDevice { ordinal, held: holder.held_on_device(ordinal)? });
    Ledger::devices().filter_map(on).collect()
}
