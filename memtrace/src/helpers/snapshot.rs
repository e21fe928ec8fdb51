//! The process's memory at one moment, and the difference of two moments.

use std::fmt::{self, Display, Formatter};
use std::ops::Sub;

use serde::{Deserialize, Serialize};

use crate::meter::{device, process};
use memtrace_core::base::guard;
use memtrace_core::base::sys;
use memtrace_core::heap;
use memtrace_format::report::VramSource;
use memtrace_format::units::{Gib, Printable};

/// The process's memory at one moment. Subtract an earlier one to see what changed.
///
/// ```
/// use memtrace::Snapshot;
///
/// let before = Snapshot::capture();
/// let weights = std::hint::black_box(vec![1_u8; 256 << 20]);
/// let change = Snapshot::capture() - before;
///
/// println!("{change}"); // RAM (+0.25): 0.00 GiB -> 0.25 GiB
/// assert!(change.rss_delta_bytes() > Some(250 << 20));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// The resident set.
    pub rss_bytes: Option<u64>,
    /// The heap of all threads, given an [`Allocator`](crate::Allocator).
    pub heap_bytes: Option<u64>,
    /// Every device in use.
    pub devices: Vec<DeviceSnapshot>,
}

/// One device in a [`Snapshot`]. Each figure contains the one before it: never add them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceSnapshot {
    /// `cuda:0`, or a probe's name.
    pub device: String,
    /// What this process has in use. It is not known for a framework that bypasses the pool.
    pub allocated_bytes: Option<u64>,
    /// What this process's pool holds, in use or cached.
    pub reserved_bytes: Option<u64>,
    /// What is used on the whole card, by any process.
    pub used_bytes: Option<u64>,
    /// The device's capacity.
    pub total_bytes: Option<u64>,
}

impl Snapshot {
    /// Reads the process's memory. It does not wait for any device or disturb any scope's peak.
    pub fn capture() -> Self {
        let heap_bytes = heap::process_bytes();
        guard::on_behalf(|| {
            let devices = device::read_all().into_iter().map(|(name, reading)| DeviceSnapshot {
                device: name.to_owned(),
                allocated_bytes: (reading.source != VramSource::Device).then_some(reading.in_use),
                reserved_bytes: reading.reserved,
                used_bytes: reading.card_used,
                total_bytes: reading.total,
            });
            Self { devices: devices.collect(), rss_bytes: process::rss_bytes(), heap_bytes }
        })
    }

    /// First returns freed heap pages to the system, so that RAM shows what is really held. That
    /// takes time, and works for glibc's allocator only.
    pub fn capture_trimmed() -> Self {
        sys::release_free_pages();
        Self::capture()
    }

    fn device(&self, name: &str) -> Option<&DeviceSnapshot> {
        self.devices.iter().find(|device| device.device == name)
    }
}

/// What changed between two snapshots: `later - earlier`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotDiff {
    /// The snapshot that was subtracted.
    pub earlier: Snapshot,
    /// The snapshot that it was subtracted from.
    pub later: Snapshot,
}

impl SnapshotDiff {
    /// The change in the resident set.
    pub fn rss_delta_bytes(&self) -> Option<i64> {
        delta(self.earlier.rss_bytes, self.later.rss_bytes)
    }

    /// The change in the heap.
    pub fn heap_delta_bytes(&self) -> Option<i64> {
        delta(self.earlier.heap_bytes, self.later.heap_bytes)
    }

    /// The change in what is allocated on a device such as `cuda:0`, if both snapshots know it.
    pub fn vram_delta_bytes(&self, device: &str) -> Option<i64> {
        delta(
            self.earlier.device(device)?.allocated_bytes,
            self.later.device(device)?.allocated_bytes,
        )
    }
}

fn delta(earlier: Option<u64>, later: Option<u64>) -> Option<i64> {
    later?.checked_signed_diff(earlier?)
}

impl Sub for Snapshot {
    type Output = SnapshotDiff;

    fn sub(self, earlier: Self) -> SnapshotDiff {
        SnapshotDiff { earlier, later: self }
    }
}

impl Sub for &Snapshot {
    type Output = SnapshotDiff;

    fn sub(self, earlier: Self) -> SnapshotDiff {
        self.clone() - earlier.clone()
    }
}

fn known(bytes: Option<u64>) -> String {
    bytes.map_or_else(|| "unknown".to_owned(), |bytes| Gib(bytes).to_string())
}

impl Display for Snapshot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for device in &self.devices {
            let figures = [
                ("allocated", device.allocated_bytes),
                ("reserved", device.reserved_bytes),
                ("whole card", device.used_bytes),
                ("total", device.total_bytes),
            ];
            let figures: Vec<_> = (figures.into_iter())
                .filter_map(|(name, bytes)| Some(format!("{name} {}", Gib(bytes?))))
                .collect();
            writeln!(f, "{}: {}", Printable(&device.device), figures.join(", "))?;
        }
        write!(f, "RAM: {}", known(self.rss_bytes))?;
        self.heap_bytes.map_or(Ok(()), |heap| write!(f, ", heap {}", Gib(heap)))
    }
}

impl Display for SnapshotDiff {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        type Figure = fn(&DeviceSnapshot) -> Option<u64>;
        const FIGURES: [(&str, Figure); 3] = [
            ("allocated", |device| device.allocated_bytes),
            ("reserved", |device| device.reserved_bytes),
            ("whole card", |device| device.used_bytes),
        ];
        let Self { earlier, later } = self;
        let change = |from: Option<u64>, to: Option<u64>| {
            // Adding 0.0 turns the -0.0 of a tiny fall into 0.0.
            let gib = delta(from, to)
                .map(|delta| (delta as f64 / Gib::BYTES * 100.0).round() / 100.0 + 0.0);
            let gib = gib.map(|gib| format!(" ({gib:+.2})")).unwrap_or_default();
            format!("{gib}: {} -> {}", known(from), known(to))
        };

        write!(f, "RAM{}", change(earlier.rss_bytes, later.rss_bytes))?;
        if earlier.heap_bytes.or(later.heap_bytes).is_some() {
            write!(f, "\nheap{}", change(earlier.heap_bytes, later.heap_bytes))?;
        }
        let gone = earlier.devices.iter().filter(|device| later.device(&device.device).is_none());
        for DeviceSnapshot { device, .. } in later.devices.iter().chain(gone) {
            for (name, figure) in FIGURES {
                let [from, to] = [earlier, later].map(|snapshot| figure(snapshot.device(device)?));
                if from.or(to).is_some() {
                    write!(f, "\nVRAM{} {name} on {}", change(from, to), Printable(device))?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(rss_mib: u64, allocated_mib: Option<u64>) -> Snapshot {
        let device = allocated_mib.map(|mib| DeviceSnapshot {
            device: "cuda:1".into(),
            allocated_bytes: Some(mib << 20),
            reserved_bytes: Some(4 << 30),
            used_bytes: None,
            total_bytes: Some(8 << 30),
        });
        Snapshot {
            rss_bytes: Some(rss_mib << 20),
            heap_bytes: None,
            devices: Vec::from_iter(device),
        }
    }

    #[test]
    fn devices_come_before_ram_with_allocated_and_reserved_apart() {
        assert_eq!(
            snapshot(1024, Some(512)).to_string(),
            "cuda:1: allocated 0.50 GiB, reserved 4.00 GiB, total 8.00 GiB\nRAM: 1.00 GiB"
        );
    }

    #[test]
    fn without_a_device_the_difference_is_ram_alone() {
        let change = snapshot(1280, None) - snapshot(1024, None);
        assert_eq!(change.to_string(), "RAM (+0.25): 1.00 GiB -> 1.25 GiB");
        assert_eq!(change.rss_delta_bytes(), Some(256 << 20));
    }

    #[test]
    fn a_fall_is_negative_and_a_tiny_one_is_not_minus_zero() {
        let change = snapshot(1023, Some(512)) - snapshot(1024, Some(1024));
        assert_eq!(
            change.to_string(),
            "RAM (+0.00): 1.00 GiB -> 1.00 GiB\n\
             VRAM (-0.50): 1.00 GiB -> 0.50 GiB allocated on cuda:1\n\
             VRAM (+0.00): 4.00 GiB -> 4.00 GiB reserved on cuda:1"
        );
        assert_eq!(change.vram_delta_bytes("cuda:1"), Some(-512 << 20));
    }

    #[test]
    fn a_device_in_only_one_snapshot_is_shown_without_a_delta() {
        let (with, without) = (snapshot(1024, Some(512)), snapshot(1024, None));
        assert!((&with - &without).to_string().contains("VRAM: unknown -> 0.50 GiB allocated"));
        assert!((&without - &with).to_string().contains("VRAM: 0.50 GiB -> unknown allocated"));
        assert_eq!((with - without).vram_delta_bytes("cuda:1"), None);
    }
}
