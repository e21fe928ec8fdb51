//! Writes events in Chrome's trace format.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

/// One event. `args` is what Perfetto shows when it is selected.
#[derive(Serialize)]
pub struct Event<'a, A> {
    pub name: &'a str,
    #[serde(flatten)]
    pub phase: Phase<'a>,
    pub ts: Time,
    pub pid: u64,
    pub args: A,
}

#[derive(Serialize)]
#[serde(tag = "ph")]
pub enum Phase<'a> {
    /// A call on its thread's track, where calls must nest.
    #[serde(rename = "X")]
    Complete { tid: u64, dur: Time },
    /// The same, for a call that never ended.
    #[serde(rename = "B")]
    Begin { tid: u64 },
    /// The start of a call on a track of its own.
    #[serde(rename = "b")]
    AsyncBegin(OwnTrack<'a>),
    #[serde(rename = "e")]
    AsyncEnd(OwnTrack<'a>),
    /// A moment, and how far its mark reaches.
    #[serde(rename = "i")]
    Instant { s: &'static str },
    #[serde(rename = "C")]
    Counter,
    #[serde(rename = "M")]
    Metadata {
        #[serde(skip_serializing_if = "Option::is_none")]
        tid: Option<u64>,
    },
}

impl Phase<'_> {
    pub const ACROSS_THE_PROCESS: Self = Self::Instant { s: "p" };
}

/// The track of the call with this id, in its process, or of its work on a device.
#[derive(Clone, Copy)]
pub struct OwnTrack<'a> {
    pub call: u64,
    pub device: Option<&'a str>,
}

impl Serialize for OwnTrack<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A plain `id` would be matched across processes, whose calls are numbered alike.
        let (category, id) = match self.device {
            None => ("scope", format!("{:#x}", self.call)),
            Some(device) => ("device", format!("{:#x} {device}", self.call)),
        };
        serde_json::json!({ "cat": category, "id2": { "local": id } }).serialize(serializer)
    }
}

/// Nanoseconds, written as the microseconds that the format counts in.
#[derive(Clone, Copy)]
pub struct Time(pub u64);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / 1e3)
    }
}

/// The file, an event on each line.
pub struct Events<'a> {
    out: &'a mut dyn Write,
    /// An event is put together here, so that the writer is called once for it.
    line: Vec<u8>,
}

impl<'a> Events<'a> {
    pub fn begin(out: &'a mut dyn Write) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, line: b"\n".to_vec() })
    }

    pub fn write(&mut self, event: &Event<'_, impl Serialize>) -> io::Result<()> {
        serde_json::to_writer(&mut self.line, event)?;
        self.out.write_all(&self.line)?;
        self.line.clear();
        self.line.extend_from_slice(b",\n");
        Ok(())
    }

    pub fn end(self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")
    }
}
