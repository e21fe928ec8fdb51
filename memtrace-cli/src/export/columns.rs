//! Which column each value of a call goes in.
//!
//! The figures' columns come from the definition of [`Report`], so a new figure gets one by itself.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use memtrace::{DeviceReport, Report};
use memtrace_format::record::DeviceTime;
use serde_json::{Map, Value, json};

use super::{cell, keys};
use crate::input::Recording;

/// A spreadsheet holds no more.
const MAX_COLUMNS: usize = 16_384;
const MAX_HEADER_BYTES: usize = 1 << 20;

/// Starts the column of a field that cannot have its own name.
const FIELDS: &str = "fields.";
/// Starts the columns of each device, for calls that have several.
const DEVICES: &str = "devices.";

/// What reports carry only for the leak verdict, and is no public figure of a call.
const INTERNAL: [&str; 2] = ["resident", "integrated"];
/// The figure that arrives after its call's report.
const DEVICE_TIME: &str = "device_elapsed_ns";

type Percentage = fn(&DeviceReport) -> Option<f64>;

/// The figures that an event has and a recording does not store.
const PERCENTAGES: [(&str, Percentage); 3] = [
    ("vram_delta_pct", DeviceReport::vram_delta_pct),
    ("vram_current_pct", DeviceReport::vram_current_pct),
    ("vram_peak_pct", DeviceReport::vram_peak_pct),
];

/// The process that a call is from.
pub struct Origin {
    /// The file as the user named it.
    pub recording: String,
    pid: u32,
    rank: u32,
}

impl Origin {
    pub fn of(recording: &Recording) -> Self {
        let header = &recording.header;
        Self { recording: recording.name.clone(), pid: header.pid, rank: header.rank }
    }
}

/// One call.
pub struct Row {
    pub id: u64,
    /// Up to the last column that the call has a value for.
    pub cells: Vec<String>,
    /// The device that the plain columns are of.
    fullest: Option<String>,
    has_several_devices: bool,
}

impl Row {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.cells.iter().map(|cell| size_of::<String>() + cell.len()).sum()
    }
}

/// The columns so far: those that every table has, then the rest as they first appeared.
pub struct Columns {
    names: Vec<String>,
    indices: HashMap<String, usize>,
    fixed: usize,
    header_bytes: usize,
}

impl Columns {
    pub fn new() -> Self {
        let mut names = vec!["recording", "pid"];
        for &key in keys::of::<Report>() {
            if key == "devices" {
                names.extend(keys::of::<DeviceReport>());
                names.extend(PERCENTAGES.map(|(name, _)| name));
                names.push(DEVICE_TIME);
            } else if key != "fields" {
                names.push(key);
            }
        }
        names.retain(|name| !INTERNAL.contains(name));
        let names: Vec<_> = names.into_iter().map(str::to_owned).collect();
        let indices = names.iter().cloned().zip(0..).collect();
        Self { fixed: names.len(), names, indices, header_bytes: 0 }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn row(&mut self, report: &Report, origin: &Origin) -> Result<Row> {
        let mut figures = object(json!(report));
        figures.extend(object(json!({
            "recording": origin.recording,
            "pid": origin.pid,
            "rank": report.rank.unwrap_or(origin.rank),
            // A recording leaves these out when they are false.
            "recursive": report.recursive,
            "is_async": report.is_async,
        })));
        figures.extend(report.fullest_device().into_iter().flat_map(device_figures));
        let fixed_cell = |name| figures.get(name).map(cell::of).unwrap_or_default();
        let mut row: Vec<_> = self.names[..self.fixed].iter().map(fixed_cell).collect();

        for (name, value) in report.fields.iter() {
            self.put(&mut row, self.field_column(name), &json!(value))?;
        }
        if report.devices.len() > 1 {
            for device in &report.devices {
                let mut figures = device_figures(device);
                figures.retain(|key, _| key != "device" && !INTERNAL.contains(&key.as_str()));
                for (key, value) in &figures {
                    self.put(&mut row, format!("{DEVICES}{}.{key}", device.device), value)?;
                }
            }
        }
        let fullest = report.fullest_device().map(|device| device.device.clone());
        Ok(Row {
            id: report.id,
            fullest,
            has_several_devices: report.devices.len() > 1,
            cells: row,
        })
    }

    /// Completes a call's row with the time that a device spent on it.
    pub fn put_device_time(&mut self, row: &mut Row, time: &DeviceTime) -> Result<()> {
        let value = json!(time.device_elapsed_ns);
        let is_the_fullest = row.fullest.as_ref().is_none_or(|name| *name == time.device);
        if is_the_fullest {
            self.put(&mut row.cells, DEVICE_TIME.to_owned(), &value)?;
        }
        if row.has_several_devices || !is_the_fullest {
            self.put(&mut row.cells, format!("{DEVICES}{}.{DEVICE_TIME}", time.device), &value)?;
        }
        Ok(())
    }

    /// The field's own name, unless that could be another column's, or a formula.
    fn field_column(&self, name: &str) -> String {
        let is_taken = self.indices.get(name).is_some_and(|&index| index < self.fixed)
            || name.starts_with(FIELDS)
            || name.starts_with(DEVICES);
        let prefix =
            if is_taken || name.is_empty() || cell::needs_guard(name) { FIELDS } else { "" };
        format!("{prefix}{name}")
    }

    fn put(&mut self, row: &mut Vec<String>, column: String, value: &Value) -> Result<()> {
        let index = match self.indices.get(&column) {
            Some(&index) => index,
            None => self.append(column)?,
        };
        row.resize(row.len().max(index + 1), String::new());
        row[index] = cell::of(value);
        Ok(())
    }

    fn append(&mut self, column: String) -> Result<usize> {
        let index = self.names.len();
        self.header_bytes += column.len();
        ensure!(
            index < MAX_COLUMNS && self.header_bytes <= MAX_HEADER_BYTES,
            "the fields have too many different names: a table holds {MAX_COLUMNS} columns, with \
             1 MiB of names"
        );
        self.names.push(cell::without_controls(&column));
        self.indices.insert(column, index);
        Ok(index)
    }
}

fn device_figures(device: &DeviceReport) -> Map<String, Value> {
    let mut figures = object(json!(device));
    figures.extend(PERCENTAGES.map(|(name, of)| (name.to_owned(), json!(of(device)))));
    figures
}

fn object(value: Value) -> Map<String, Value> {
    let Value::Object(object) = value else { unreachable!("a struct is an object in JSON") };
    object
}
