//! The fields of a scope's event. Each list of names here goes with a list of values, in order.

use std::fmt::Debug;

use tracing::Value;
use tracing::field::{Field, Visit};

use super::callsite::EventSite;
use crate::base::units::Printable;
use crate::model::report::{DeviceReport, FieldValue, Outcome, Report};
use crate::model::spec::Spec;

/// How many of [`NAMES`] a `fast` scope has.
const FAST: usize = 12;
/// Where a device's names begin.
const DEVICE: usize = 14;

const NAMES: [&str; 27] = [
    "message",
    "scope",
    "path",
    "elapsed_ns",
    "outcome",
    "calls",
    "rank",
    "heap_delta_bytes",
    "heap_peak_delta_bytes",
    "heap_allocs",
    "process_heap_bytes",
    "process_heap_peak_bytes",
    "rss_bytes",
    "rss_delta_bytes",
    "device",
    "vram_total_bytes",
    "vram_delta_bytes",
    "vram_current_bytes",
    "vram_peak_bytes",
    "vram_delta_pct",
    "vram_current_pct",
    "vram_peak_pct",
    "vram_reserved_bytes",
    "vram_device_used_bytes",
    "vram_source",
    "vram_peak_exact",
    "synced",
];

type Values<'a> = [Option<&'a dyn Value>];

pub(super) fn scope_names(fast: bool) -> &'static [&'static str] {
    if fast { &NAMES[..FAST] } else { &NAMES }
}

pub(super) fn device_names() -> Vec<&'static str> {
    [&["message", "scope", "path", "rank"], &NAMES[DEVICE..]].concat()
}

#[inline]
pub(super) fn of_scope(report: &Report, spec: &Spec, emit: impl FnOnce(&Values<'_>)) {
    let fast: [Option<&dyn Value>; FAST] = [
        // Formatted only if a subscriber looks at it.
        Some(&format_args!("{report}")),
        Some(&&*report.scope),
        Some(&&*report.path),
        Some(&report.elapsed_ns),
        Some(&report.outcome.map(Outcome::as_str)),
        Some(&report.calls),
        Some(&report.rank),
        Some(&report.heap_delta_bytes),
        Some(&report.heap_peak_delta_bytes),
        Some(&report.heap_allocs),
        Some(&report.process_heap_bytes),
        Some(&report.process_heap_peak_bytes),
    ];
    if spec.fast && spec.fields.is_empty() {
        emit(&fast);
    } else {
        with_the_rest(&fast, report, spec, emit);
    }
}

#[inline(never)]
fn with_the_rest(fast: &Values<'_>, report: &Report, spec: &Spec, emit: impl FnOnce(&Values<'_>)) {
    with_device(report.fullest_device(), |device| {
        let mut values = Vec::with_capacity(NAMES.len() + spec.fields.len());
        values.extend(fast);
        if !spec.fast {
            values.extend([Some(&report.rss_bytes as &dyn Value), Some(&report.rss_delta_bytes)]);
            values.extend(device);
        }
        values.extend(spec.fields.iter().map(|name| report.fields.get(name).map(as_value)));
        emit(&values);
    });
}

pub(super) fn of_device(report: &Report, device: &DeviceReport, emit: impl FnOnce(&Values<'_>)) {
    let scope: [Option<&dyn Value>; _] = [
        Some(&format_args!("{}  {device}", Printable(&report.path))),
        Some(&&*report.scope),
        Some(&&*report.path),
        Some(&report.rank),
    ];
    with_device(Some(device), |device| emit(&[&scope, device].concat()));
}

fn with_device(device: Option<&DeviceReport>, emit: impl FnOnce(&Values<'_>)) {
    const COUNT: usize = NAMES.len() - DEVICE;
    let Some(device) = device else { return emit(&[None; COUNT]) };
    let values: [&dyn Value; COUNT] = [
        &device.device,
        &device.vram_total_bytes,
        &device.vram_delta_bytes,
        &device.vram_current_bytes,
        &device.vram_peak_bytes,
        &device.vram_delta_pct(),
        &device.vram_current_pct(),
        &device.vram_peak_pct(),
        &device.vram_reserved_bytes,
        &device.vram_device_used_bytes,
        &device.vram_source.as_str(),
        &device.vram_peak_exact,
        &device.synced,
    ];
    emit(&values.map(Some));
}

fn as_value(value: &FieldValue) -> &dyn Value {
    match value {
        FieldValue::Bool(value) => value,
        FieldValue::Int(value) => value,
        FieldValue::UInt(value) => value,
        FieldValue::Float(value) => value,
        FieldValue::Text(value) => value,
    }
}

/// A copy of one of the user's values, or `None` if it records nothing, as `None` itself does.
pub(crate) fn capture(site: &EventSite, value: &dyn Value) -> Option<FieldValue> {
    struct Capture(Option<FieldValue>);

    impl Visit for Capture {
        fn record_bool(&mut self, _: &Field, value: bool) {
            self.0 = Some(FieldValue::Bool(value));
        }
        fn record_i64(&mut self, _: &Field, value: i64) {
            self.0 = Some(FieldValue::Int(value));
        }
        fn record_u64(&mut self, _: &Field, value: u64) {
            self.0 = Some(FieldValue::unsigned(value));
        }
        fn record_f64(&mut self, _: &Field, value: f64) {
            self.0 = Some(FieldValue::Float(value));
        }
        fn record_str(&mut self, _: &Field, value: &str) {
            self.0 = Some(FieldValue::Text(value.to_owned()));
        }
        fn record_debug(&mut self, _: &Field, value: &dyn Debug) {
            use std::fmt::Write;
            // `format!` would panic on a `Display` that returns an error.
            let mut text = String::new();
            let _ = write!(text, "{value:?}");
            self.0 = Some(FieldValue::Text(text));
        }
    }

    // A value shows itself only to a visitor, under a field; any field will do.
    let field = site.metadata()?.fields().iter().next()?;
    let mut capture = Capture(None);
    value.record(&field, &mut capture);
    capture.0
}
