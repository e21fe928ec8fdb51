//! Writes one process's calls, device times and failures as events.

use std::io;

use memtrace::summary::OutOfMemory;
use memtrace_format::record::{DeviceTime, Opening, Refusal};
use serde::Serialize;
use serde_json::json;

use super::event::{Event, Events, OwnTrack, Phase, Time};

/// Writes events with one pid, on the trace's clock.
pub struct Writer<'a, 'out> {
    pub events: &'a mut Events<'out>,
    pub pid: u64,
    pub offset_ns: u64,
}

/// A call, with the thread whose track it nests on, if any.
pub struct Slice<'a> {
    pub name: &'a str,
    pub id: u64,
    pub thread: Option<u64>,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
}

impl Writer<'_, '_> {
    /// A call that has only its opening to describe it.
    pub fn unreported(
        &mut self,
        opening: &Opening,
        thread: Option<u64>,
        end_ns: Option<u64>,
    ) -> io::Result<()> {
        let Opening { id, start_ns, .. } = *opening;
        self.slice(&Slice { name: &opening.scope, id, thread, start_ns, end_ns }, opening)
    }

    /// On the track and from the moment that `place` gives, or else on a track of its own from the
    /// call's start.
    pub fn device_time(&mut self, time: &DeviceTime, place: Option<(u64, u64)>) -> io::Result<()> {
        if let Some((tid, start_ns)) = place {
            let phase = Phase::Complete { tid, dur: Time(time.device_elapsed_ns) };
            return self.write(&time.scope, phase, start_ns, time);
        }
        let name = format!("{} on {}", time.scope, time.device);
        let track = OwnTrack { call: time.id, device: Some(&time.device) };
        let end_ns = time.start_ns.saturating_add(time.device_elapsed_ns);
        self.write(&name, Phase::AsyncBegin(track), time.start_ns, time)?;
        self.write(&name, Phase::AsyncEnd(track), end_ns, json!({}))
    }

    pub fn refusal(&mut self, refusal: &Refusal) -> io::Result<()> {
        let name = if refusal.recovered { "allocation refused" } else { "out of memory" };
        self.write(name, Phase::ACROSS_THE_PROCESS, refusal.at_ns, OutOfMemory::of(refusal))
    }

    pub fn slice(&mut self, slice: &Slice<'_>, args: impl Serialize) -> io::Result<()> {
        let Slice { name, id, thread, start_ns, end_ns } = *slice;
        let track = OwnTrack { call: id, device: None };
        let phase = match (thread, end_ns) {
            (Some(tid), Some(end_ns)) => {
                Phase::Complete { tid, dur: Time(end_ns.saturating_sub(start_ns)) }
            }
            (Some(tid), None) => Phase::Begin { tid },
            (None, _) => Phase::AsyncBegin(track),
        };
        self.write(name, phase, start_ns, args)?;
        match (thread, end_ns) {
            (None, Some(end_ns)) => self.write(name, Phase::AsyncEnd(track), end_ns, json!({})),
            _ => Ok(()),
        }
    }

    pub fn counter(&mut self, name: &str, at_ns: u64, bytes: u64) -> io::Result<()> {
        #[derive(Serialize)]
        struct Args {
            bytes: u64,
        }

        self.write(name, Phase::Counter, at_ns, Args { bytes })
    }

    pub fn thread_name(&mut self, tid: u64, name: &str) -> io::Result<()> {
        self.write("thread_name", Phase::Metadata { tid: Some(tid) }, 0, json!({ "name": name }))
    }

    pub fn write(
        &mut self,
        name: &str,
        phase: Phase<'_>,
        at_ns: u64,
        args: impl Serialize,
    ) -> io::Result<()> {
        let ts = Time(at_ns.saturating_add(self.offset_ns));
        self.events.write(&Event { name, phase, ts, pid: self.pid, args })
    }
}
