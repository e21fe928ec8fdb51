//! memtrace itself, from end to end, on this driver.

use memtrace::{DeviceReport, Report, measure};

use super::capture::harmless;
use crate::doctor::answer::{Answer, Stop, ensure, ensure_bytes};
use crate::doctor::gpu::{self, MIB, Stream};

pub fn device_in(report: &Report) -> Answer<&DeviceReport> {
    report.fullest_device().ok_or_else(|| Stop::fail("a report with the device", "one without"))
}

pub fn figures(ordinal: u16) -> Answer {
    // A device with no pool, or a driver that cannot read it, has no exact figures to check.
    gpu::open(ordinal)?.pool()?.reset_mark()?;
    let (inner, outer) = measure("outer", || -> Answer<Report> {
        Stream::LEGACY.spike(16 * MIB)?;
        Stream::LEGACY.alloc(4 * MIB)?;
        let (spike, inner) = measure("inner", || Stream::LEGACY.spike(8 * MIB));
        spike?;
        Ok(inner)
    });
    for (report, delta, peak) in [(&inner?, 0, 12 * MIB), (&outer, 4 * MIB, 16 * MIB)] {
        let (scope, device) = (&report.scope, device_in(report)?);
        ensure_bytes(&format!("the {scope} scope's peak"), peak, device.vram_peak_bytes)?;
        // The peak need not be marked exact, since the card may show memory beside the pool.
        let right = device.vram_delta_bytes == Some(delta as i64);
        ensure(right, format_args!("a delta of {delta} bytes"), report)?;
        ensure(device.synced, format_args!("the {scope} scope syncs"), "it did not")?;
    }
    Ok(())
}

pub fn in_capture(ordinal: u16) -> Answer {
    if gpu::open(ordinal)?.has_pools()? {
        // A scope reads a pool only once it has been used.
        Stream::LEGACY.alloc(MIB)?;
    }
    harmless(Stream::blocking()?, || {
        let ((), report) = measure("in capture", || ());
        ensure(!device_in(&report)?.synced, "the scope does not sync", "it did")
    })
}
