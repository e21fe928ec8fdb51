//! Lays a device's time for deferred calls out on that device's tracks.
//!
//! When a device began on a call's work is not on record. It cannot have been before the call began,
//! nor before the device had done the work of the same thread's call before it.

use std::collections::BTreeMap;
use std::io;

use memtrace::Report;
use memtrace_analysis::observation::end_ns;
use memtrace_format::record::DeviceTime;

use super::writer::Writer;

/// The calls whose device time may be yet to come.
const MAX_WAITING: usize = 1 << 14;
const MAX_TRACKS: usize = 256;
/// Above any thread's number.
const FIRST_TID: u64 = 1 << 30;

#[derive(Default)]
pub struct DeviceTracks {
    waiting: BTreeMap<u64, Call>,
    tracks: Vec<Track>,
}

#[derive(Clone, Copy)]
struct Call {
    thread: u64,
    end_ns: u64,
}

/// One thread's calls at one depth, which follow one another on the device as on the host.
struct Track {
    device: String,
    thread: u64,
    depth: usize,
    host_end_ns: u64,
    device_end_ns: u64,
}

impl DeviceTracks {
    pub fn note(&mut self, report: &Report) {
        if report.devices.iter().any(|device| !device.synced) {
            self.waiting.insert(report.id, Call { thread: report.thread, end_ns: end_ns(report) });
            if self.waiting.len() > MAX_WAITING {
                self.waiting.pop_first();
            }
        }
    }

    pub fn write(&mut self, writer: &mut Writer<'_, '_>, time: &DeviceTime) -> io::Result<()> {
        let place = self.place(time);
        writer.device_time(time, place)
    }

    pub fn write_names(&self, writer: &mut Writer<'_, '_>) -> io::Result<()> {
        (FIRST_TID..).zip(&self.tracks).try_for_each(
            |(tid, Track { device, thread, depth, .. })| {
                writer.thread_name(tid, &format!("{device} time, thread {thread}, depth {depth}"))
            },
        )
    }

    /// The track and the start. `None` for a call that overlaps another on the host, as futures do.
    fn place(&mut self, time: &DeviceTime) -> Option<(u64, u64)> {
        let Call { thread, end_ns } = *self.waiting.get(&time.id)?;
        let depth = time.path.strip_suffix(&*time.scope)?.matches('/').count();
        let is_it =
            |it: &Track| (&*it.device, it.thread, it.depth) == (&time.device, thread, depth);
        let index = self.tracks.iter().position(is_it).or_else(|| {
            (self.tracks.len() < MAX_TRACKS).then(|| {
                let device = time.device.to_string();
                self.tracks.push(Track { device, thread, depth, host_end_ns: 0, device_end_ns: 0 });
                self.tracks.len() - 1
            })
        })?;
        let track = Some(&mut self.tracks[index]).filter(|it| it.host_end_ns <= time.start_ns)?;
        let start_ns = time.start_ns.max(track.device_end_ns);
        track.host_end_ns = end_ns;
        track.device_end_ns = start_ns.saturating_add(time.device_elapsed_ns);
        Some((FIRST_TID + index as u64, start_ns))
    }
}
