//! A report as one line for people.

use std::fmt::{self, Display, Formatter};

use crate::report::{DeviceReport, Report, VramSource};
use crate::units::{Bytes, Nanos, Printable, SignedBytes, about, at_least, percent};

/// A resident set wanders by this much.
const RSS_RISE_WORTH_A_NOTE: u64 = 16 << 20;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printable(&self.path).fmt(f)?;
        let device = self.fullest_device();
        match device {
            Some(device) if self.devices.len() > 1 || device.is_named() => {
                write!(f, "  {device}")?;
            }
            Some(device) => write!(f, "  {}", Figures(device))?,
            None => {}
        }
        if let (Some(delta), Some(peak)) = (self.heap_delta_bytes, self.heap_peak_delta_bytes) {
            let about = about(self.heap_estimated);
            write!(f, "  heap {about}{}, peak {about}{}", SignedBytes(delta), Bytes(peak))?;
        }
        if let Some(rss) = self.rss_bytes {
            write!(f, "  RSS {}", Bytes(rss))?;
            if let (None, Some(limit)) = (device, self.memory_limit_bytes)
                && let Some(share) = percent(rss as f64, limit)
            {
                write!(f, " ({share:.2}% of {})", Bytes(limit))?;
            }
            if let Some(peak) = self.unseen_rss_peak(rss) {
                write!(f, ", peak {}", at_least(Bytes(peak), self.rss_peak_exact == Some(true)))?;
            }
        }
        write!(f, "  {}", Nanos(self.elapsed_ns))?;
        if let Some(calls) = self.calls {
            write!(f, "  (peaks over {calls} calls)")?;
        }
        self.outcome.map_or(Ok(()), |outcome| write!(f, "  {}", outcome.as_str()))
    }
}

impl Report {
    /// The peak of the resident set, if neither its edges nor the heap's peak would lead one to
    /// expect it.
    fn unseen_rss_peak(&self, at_exit: u64) -> Option<u64> {
        let at_entry = at_exit.saturating_sub_signed(self.rss_delta_bytes.unwrap_or(0));
        let by_heap = at_entry.saturating_add(self.heap_peak_delta_bytes.unwrap_or(0));
        let expected = at_exit.max(by_heap);
        let margin = RSS_RISE_WORTH_A_NOTE.max(expected / 10);
        self.rss_peak_bytes.filter(|peak| peak.saturating_sub(expected) > margin)
    }
}

impl Display for DeviceReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Printable(&self.device), Figures(self))
    }
}

/// A device's figures without its name: in percent, or in bytes where the total is not known.
struct Figures<'a>(&'a DeviceReport);

impl Display for Figures<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let device = self.0;
        let kind = if device.is_named() { "" } else { "VRAM" };
        let label = match (device.vram_delta_bytes, device.vram_delta_pct()) {
            (None, _) => kind,
            // On a large card, megabytes round to no percentage at all.
            (Some(delta), Some(share)) if share != 0.0 || delta == 0 => {
                &format!("Δ{kind} {share:+.2}% ")
            }
            (Some(delta), _) => &format!("Δ{kind} {} ", SignedBytes(delta)),
        };
        write!(f, "{label} ")?;
        match (device.vram_current_bytes, device.vram_current_pct()) {
            (_, Some(share)) => write!(f, "current {share:.2}%  ")?,
            (Some(current), None) => write!(f, "current {}  ", Bytes(current))?,
            (None, None) => {}
        }
        let exact = device.vram_peak_exact;
        match (device.vram_peak_pct(), device.vram_total_bytes) {
            (Some(share), Some(total)) => {
                write!(
                    f,
                    "peak {} of {}",
                    at_least(format_args!("{share:.2}%"), exact),
                    Bytes(total)
                )?;
            }
            _ => write!(f, "peak {}", at_least(Bytes(device.vram_peak_bytes), exact))?,
        }

        if device.vram_source == VramSource::Device {
            return f.write_str(" (whole card)");
        }
        if let Some(unexplained) = device.much_outside_the_pool() {
            let whose = match device.vram_source {
                VramSource::Process => "for contexts and other processes",
                _ => "outside the pool",
            };
            write!(f, " (the card holds {} more, {whose})", Bytes(unexplained))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn step(devices: Vec<DeviceReport>) -> String {
        let report = Report {
            path: "step".into(),
            elapsed_ns: 212_400_000,
            heap_delta_bytes: Some(0),
            heap_peak_delta_bytes: Some(40 << 20),
            rss_bytes: Some(GIB),
            memory_limit_bytes: Some(8 * GIB),
            devices,
            ..Report::default()
        };
        report.to_string()
    }

    fn card() -> DeviceReport {
        DeviceReport {
            device: "cuda:0".into(),
            vram_source: VramSource::Pool,
            vram_total_bytes: Some(80 * GIB),
            vram_delta_bytes: Some(GIB as i64),
            vram_current_bytes: Some(20 * GIB),
            vram_peak_bytes: 40 * GIB,
            vram_peak_exact: true,
            vram_reserved_bytes: Some(21 * GIB),
            vram_device_used_bytes: Some(22 * GIB),
            synced: true,
            ..DeviceReport::default()
        }
    }

    #[test]
    fn a_device_leads_the_line() {
        assert_eq!(
            step(vec![card()]),
            "step  ΔVRAM +1.25%  current 25.00%  peak 50.00% of 80.0 GiB  \
             heap +0 B, peak 40.0 MiB  RSS 1.00 GiB  212.4 ms"
        );
    }

    #[test]
    fn without_a_device_rss_is_a_share_of_the_limit() {
        assert_eq!(
            step(vec![]),
            "step  heap +0 B, peak 40.0 MiB  RSS 1.00 GiB (12.50% of 8.00 GiB)  212.4 ms"
        );
    }

    #[test]
    fn the_peak_of_the_resident_set_is_shown_only_where_it_is_news() {
        let line = |heap_peak: u64, rss_peak: u64| {
            let report = Report {
                heap_peak_delta_bytes: Some(heap_peak),
                rss_bytes: Some(GIB),
                rss_peak_bytes: Some(rss_peak),
                rss_peak_exact: Some(true),
                ..Report::default()
            };
            report.to_string()
        };
        assert_eq!(line(0, 3 * GIB), "  RSS 1.00 GiB, peak 3.00 GiB  0 ns");
        assert_eq!(line(0, GIB + GIB / 20), "  RSS 1.00 GiB  0 ns");
        assert_eq!(line(2 * GIB, 3 * GIB), "  RSS 1.00 GiB  0 ns");
    }

    #[test]
    fn a_lower_bound_with_no_total_is_marked_and_in_bytes() {
        let line =
            step(vec![DeviceReport { vram_peak_exact: false, vram_total_bytes: None, ..card() }]);
        assert!(line.contains("ΔVRAM +1.00 GiB  current 20.0 GiB  peak ≥40.0 GiB  "), "{line}");
    }

    #[test]
    fn memory_that_the_pool_does_not_explain_is_pointed_out() {
        let line = step(vec![DeviceReport { vram_device_used_bytes: Some(51 * GIB), ..card() }]);
        assert!(line.contains("the card holds 30.0 GiB more, outside the pool"), "{line}");
    }

    #[test]
    fn of_several_devices_the_highest_share_is_named() {
        let small = DeviceReport {
            device: "cuda:1".into(),
            vram_total_bytes: Some(8 * GIB),
            vram_peak_bytes: 6 * GIB,
            ..card()
        };
        assert!(step(vec![card(), small]).starts_with("step  cuda:1 ΔVRAM"));
    }
}
