//! A device in the line of a call.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::record::{DeviceLevel, is_zero};
use crate::report::{DeviceReport, VramSource, WaitedFor};

/// A [`DeviceReport`], or at a call's start a [`DeviceLevel`], under short keys.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Device<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    source: VramSource,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    now: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<i64>,
    #[serde(skip_serializing_if = "is_zero")]
    peak: u64,
    #[serde(skip_serializing_if = "is_zero")]
    exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reserved: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    card: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    managed: Option<u64>,
    #[serde(skip_serializing_if = "is_zero")]
    synced: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_for: Option<WaitedFor>,
    #[serde(skip_serializing_if = "is_zero")]
    integrated: bool,
}

impl<'a> Device<'a> {
    pub(super) fn of_level(level: &'a DeviceLevel) -> Self {
        Self {
            name: Cow::Borrowed(&level.device),
            source: level.vram_source,
            total: level.vram_total_bytes,
            now: Some(level.vram_current_bytes),
            reserved: level.vram_reserved_bytes,
            ..Self::default()
        }
    }

    pub(super) fn of_report(report: &'a DeviceReport) -> Self {
        Self {
            name: Cow::Borrowed(&report.device),
            source: report.vram_source,
            total: report.vram_total_bytes,
            now: report.vram_current_bytes,
            delta: report.vram_delta_bytes,
            peak: report.vram_peak_bytes,
            exact: report.vram_peak_exact,
            reserved: report.vram_reserved_bytes,
            card: report.vram_device_used_bytes,
            process: report.vram_device_process_bytes,
            managed: report.vram_managed_bytes,
            synced: report.synced,
            waited_for: report.memtrace_waited_for,
            integrated: report.integrated,
        }
    }

    pub(super) fn into_level(self) -> Option<DeviceLevel> {
        Some(DeviceLevel {
            device: self.name.into_owned(),
            vram_source: self.source,
            vram_current_bytes: self.now?,
            vram_reserved_bytes: self.reserved,
            vram_total_bytes: self.total,
        })
    }

    pub(super) fn into_report(self) -> DeviceReport {
        DeviceReport {
            device: self.name.into_owned(),
            vram_source: self.source,
            vram_total_bytes: self.total,
            vram_delta_bytes: self.delta,
            vram_current_bytes: self.now,
            vram_peak_bytes: self.peak,
            vram_peak_exact: self.exact,
            vram_reserved_bytes: self.reserved,
            vram_device_used_bytes: self.card,
            vram_device_process_bytes: self.process,
            vram_managed_bytes: self.managed,
            synced: self.synced,
            memtrace_waited_for: self.waited_for,
            integrated: self.integrated,
        }
    }
}
