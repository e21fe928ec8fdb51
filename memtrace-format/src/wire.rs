//! The lines of a recording, which `docs/maintainers/format.md` describes.
//!
//! Most records are written as they are. Those that come with every call have a shorter form: they
//! name a [`Site`] by its number, and leave out whatever is 0. Every later release must open what
//! this one writes, so a change here adds optional keys or new types, or else raises
//! [`FORMAT`](crate::record::FORMAT).

mod device;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use self::device::Device;
use crate::fields::Fields;
use crate::record::{MAX_LINE_BYTES, Opening, is_zero};
use crate::report::{Malloc, Outcome, Report, Resident};

/// Appends the line for `object`, with `type` as its first key.
pub fn write_line(out: &mut Vec<u8>, kind: &str, object: &impl Serialize) {
    out.extend_from_slice(br#"{"type":""#);
    out.extend_from_slice(kind.as_bytes());
    out.push(b'"');
    let brace = out.len();
    // Memory takes every write, and no line has a map whose keys are not strings.
    let _ = serde_json::to_writer(&mut *out, object);
    out[brace] = b',';
    out.push(b'\n');
}

/// A path, and the place in the source of a scope that has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "keys mean what they do in a `Report`")]
pub struct Site {
    /// Its number, from 1. One that is written out in a call's own line has none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub id: u32,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub scope: Cow<'static, str>,
    pub path: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub file: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub line: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_type: Option<Cow<'static, str>>,
}

/// An `open` or a `scope` line: the start of a call, or its end with a report.
#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the line")]
pub struct Call<'a> {
    id: u64,
    /// The number of its site.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub site: u32,
    /// Its site, if that has no number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named: Option<Box<Site>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parent: Option<u64>,
    #[serde(default = "first_thread", skip_serializing_if = "is_first_thread")]
    thread: u64,
    at: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    ns: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    heap: Option<Level>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own: Option<Own>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own_vram: Option<Own>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rss: Option<Level>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resident: Option<(u64, u64, u64, Option<u64>, u64)>,
    #[serde(default, borrow, skip_serializing_if = "Vec::is_empty")]
    devices: Vec<Device<'a>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rank: Option<u32>,
    #[serde(default, skip_serializing_if = "is_zero")]
    recursive: bool,
    #[serde(default, skip_serializing_if = "is_zero")]
    is_async: bool,
    #[serde(default, skip_serializing_if = "is_zero")]
    retains: bool,
    #[serde(default, skip_serializing_if = "is_zero")]
    refused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fields: Option<Cow<'a, Fields>>,
}

fn first_thread() -> u64 {
    1
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_first_thread(thread: &u64) -> bool {
    *thread == 1
}

/// The process's level over one call.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Level {
    /// At the line's own moment.
    now: u64,
    /// That less the level at entry.
    #[serde(skip_serializing_if = "is_zero")]
    delta: i64,
    /// The peak less `now`.
    #[serde(skip_serializing_if = "is_zero")]
    over: u64,
    /// Whether the peak of the resident set is exact. The heap's always is.
    #[serde(skip_serializing_if = "is_zero")]
    exact: bool,
    /// Whether the call began in the parent, so that there is no delta.
    #[serde(skip_serializing_if = "is_zero")]
    forked: bool,
}

impl Level {
    fn of(now: u64) -> Self {
        Self { now, ..Self::default() }
    }

    fn peak(self) -> u64 {
        self.now.saturating_add(self.over)
    }
}

/// What the call itself allocated.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Own {
    #[serde(skip_serializing_if = "is_zero")]
    delta: i64,
    #[serde(skip_serializing_if = "is_zero")]
    peak: u64,
    #[serde(skip_serializing_if = "is_zero")]
    allocs: u64,
    #[serde(skip_serializing_if = "is_zero")]
    live: u64,
    /// Whether `live` is not known, because the path shares its owner with others.
    #[serde(skip_serializing_if = "is_zero")]
    shared: bool,
    #[serde(skip_serializing_if = "is_zero")]
    estimated: bool,
}

impl Own {
    fn of(delta: Option<i64>, peak: Option<u64>, allocs: Option<u64>) -> Option<Self> {
        Some(Self { delta: delta?, peak: peak?, allocs: allocs?, ..Self::default() })
    }
}

impl<'a> Call<'a> {
    /// The line for an opening, with its site yet to be set.
    #[inline]
    pub fn of_opening(opening: &'a Opening) -> Self {
        Self {
            heap: opening.process_heap_bytes.map(Level::of),
            rss: opening.rss_bytes.map(Level::of),
            devices: opening.devices.iter().map(Device::of_level).collect(),
            is_async: opening.is_async,
            ..Self::bare(opening.id, opening.parent, opening.thread, opening.start_ns)
        }
    }

    /// The line for a report, with its site yet to be set.
    #[inline]
    pub fn of_report(report: &'a Report) -> Self {
        let over = |peak: Option<u64>, now| peak.unwrap_or(0).saturating_sub(now);
        let heap = report.process_heap_bytes.map(|now| Level {
            delta: now.wrapping_sub(report.process_heap_entry_bytes.unwrap_or(now)) as i64,
            over: over(report.process_heap_peak_bytes, now),
            ..Level::of(now)
        });
        let rss = report.rss_bytes.map(|now| Level {
            now,
            delta: report.rss_delta_bytes.unwrap_or(0),
            over: over(report.rss_peak_bytes, now),
            exact: report.rss_peak_exact == Some(true),
            forked: report.rss_delta_bytes.is_none(),
        });
        let own =
            Own::of(report.heap_delta_bytes, report.heap_peak_delta_bytes, report.heap_allocs);
        let own = own.map(|own| Own {
            live: report.heap_live_bytes.unwrap_or(0),
            shared: report.heap_live_bytes.is_none(),
            estimated: report.heap_estimated,
            ..own
        });
        let resident = report.resident.map(|Resident { mapped, writable, own, malloc }| {
            (mapped, writable, own, malloc.map(|it| it.native), malloc.map_or(0, |it| it.retained))
        });
        Self {
            ns: report.elapsed_ns,
            heap,
            own,
            own_vram: Own::of(
                report.vram_own_delta_bytes,
                report.vram_own_peak_bytes,
                report.vram_allocs,
            ),
            rss,
            resident,
            devices: report.devices.iter().map(Device::of_report).collect(),
            outcome: report.outcome,
            calls: report.calls,
            rank: report.rank,
            recursive: report.recursive,
            is_async: report.is_async,
            retains: report.retains,
            refused: report.refused,
            fields: (!report.fields.is_empty()).then_some(Cow::Borrowed(&report.fields)),
            ..Self::bare(report.id, report.parent, report.thread, report.start_ns)
        }
    }

    #[inline]
    fn bare(id: u64, parent: Option<u64>, thread: u64, at: u64) -> Self {
        Self {
            id,
            site: 0,
            named: None,
            parent,
            thread,
            at,
            ns: 0,
            heap: None,
            own: None,
            own_vram: None,
            rss: None,
            resident: None,
            devices: Vec::new(),
            outcome: None,
            calls: None,
            rank: None,
            recursive: false,
            is_async: false,
            retains: false,
            refused: false,
            fields: None,
        }
    }

    /// Cuts its fields down, so that the line fits even if each character has to be escaped.
    pub fn shorten(&mut self) {
        self.fields.iter_mut().for_each(|fields| fields.to_mut().shorten(MAX_LINE_BYTES / 12));
    }

    /// What an `open` line stands for.
    #[inline]
    pub fn into_opening(self, site: &Site) -> Opening {
        Opening {
            id: self.id,
            parent: self.parent,
            scope: site.scope.clone(),
            path: site.path.clone(),
            thread: self.thread,
            start_ns: self.at,
            is_async: self.is_async,
            process_heap_bytes: self.heap.map(|it| it.now),
            rss_bytes: self.rss.map(|it| it.now),
            devices: self.devices.into_iter().filter_map(Device::into_level).collect(),
            ..Opening::default()
        }
    }

    /// What a `scope` line stands for, in a recording whose header has this limit.
    #[inline]
    pub fn into_report(self, site: &Site, memory_limit_bytes: Option<u64>) -> Report {
        let Self { heap, own, own_vram, rss, .. } = self;
        let resident = self.resident.map(|(mapped, writable, own, native, retained)| Resident {
            mapped,
            writable,
            own,
            malloc: native.map(|native| Malloc { native, retained }),
        });
        Report {
            id: self.id,
            parent: self.parent,
            scope: site.scope.clone(),
            path: site.path.clone(),
            file: site.file.clone(),
            line: site.line,
            thread: self.thread,
            start_ns: self.at,
            elapsed_ns: self.ns,
            outcome: self.outcome,
            calls: self.calls,
            rank: self.rank,
            recursive: self.recursive,
            is_async: self.is_async,
            devices: self.devices.into_iter().map(Device::into_report).collect(),
            vram_own_delta_bytes: own_vram.map(|it| it.delta),
            vram_own_peak_bytes: own_vram.map(|it| it.peak),
            vram_allocs: own_vram.map(|it| it.allocs),
            heap_delta_bytes: own.map(|it| it.delta),
            heap_peak_delta_bytes: own.map(|it| it.peak),
            heap_allocs: own.map(|it| it.allocs),
            heap_estimated: own.is_some_and(|it| it.estimated),
            heap_live_bytes: own.filter(|it| !it.shared).map(|it| it.live),
            process_heap_entry_bytes: heap.map(|it| it.now.saturating_sub_signed(it.delta)),
            process_heap_bytes: heap.map(|it| it.now),
            process_heap_peak_bytes: heap.map(Level::peak),
            rss_bytes: rss.map(|it| it.now),
            rss_delta_bytes: rss.filter(|it| !it.forked).map(|it| it.delta),
            rss_peak_bytes: rss.map(Level::peak),
            rss_peak_exact: rss.map(|it| it.exact),
            memory_limit_bytes,
            self_type: site.self_type.clone(),
            bare_path: None,
            retains: self.retains,
            refused: self.refused,
            resident,
            fields: self.fields.map(Cow::into_owned).unwrap_or_default(),
        }
    }
}

/// A `device_time` line.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "keys mean what they do in a `Call` or a `DeviceTime`")]
pub struct DeviceTime<'a> {
    pub id: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub site: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named: Option<Box<Site>>,
    pub device: Cow<'a, str>,
    pub at: u64,
    pub ns: u64,
}

/// An owner in a `sample` line.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "keys mean what they do in a `Call` or an `Owner`")]
pub struct Owner {
    #[serde(default, skip_serializing_if = "is_zero")]
    pub site: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named: Option<Box<Site>>,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub estimated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub during: Option<String>,
}

/// A `checkpoint` line. The facts that follow it take the place of all that was counted before.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The version of the facts, which is apart from the recording's format.
    pub version: u32,
    /// How many lines of them there are.
    #[serde(default)]
    pub facts: usize,
}

impl Checkpoint {
    /// The version that this release writes.
    pub const VERSION: u32 = 2;
}
