//! Everything that a run has to tell, as one kind of value.
//!
//! Sinks get records as they happen, the recorder writes each as a line, and the command-line tool
//! reads the lines back into the same records.
//!
//! `docs/recording.md` describes the format. Every later release must open what this one writes,
//! so a change here adds optional keys or new types, or else raises [`FORMAT`].

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use super::call_stacks::{Address, CallStacks, Module, Share};
pub use super::ending::Ending;
pub use super::holdings::{Beside, HighPoint, Holdings, Limit, LimitKind, Owner, Refusal};
use super::report::{Report, VramSource};

/// The newest format that this release writes and reads.
pub const FORMAT: u32 = 2;

/// No line is longer, its newline included. The recorder shortens text to stay within it.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// One thing that happened. As a line of a recording, `type` is always its first key.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Record<'a> {
    /// The first line.
    Header(&'a Header),
    /// A call began.
    Open(&'a Opening),
    /// A call ended with a report.
    #[serde(rename = "scope")]
    Report(&'a Report),
    /// A call ended without a report, because of `every` or the log level.
    Close(&'a Closing),
    /// The device has done the work of a call that did not wait for it.
    #[serde(rename = "device_time")]
    DeviceTime(&'a DeviceTime),
    /// The process's memory at one moment.
    Sample(&'a Sample),
    /// A resource has stood higher than ever before.
    Peak(&'a HighPoint),
    /// An allocation failed.
    #[serde(rename = "out_of_memory")]
    Refusal(&'a Refusal),
    /// Lines are missing here: removed to keep the file within its cap, or never written.
    Dropped(&'a Dropped),
    /// Some of a checkpoint, which stands in for the missing lines.
    Checkpoint(&'a CheckpointPart<'a>),
    /// The recorder was shut down in order.
    End(&'a End),
}

impl Record<'_> {
    /// The line, with its newline.
    pub(crate) fn to_line(self) -> Vec<u8> {
        let mut line = Vec::new();
        self.write_line(&mut line);
        line
    }

    /// Puts the line in the place of what `line` holds.
    pub(crate) fn write_line(self, line: &mut Vec<u8>) {
        line.clear();
        // Memory takes every write, and no line has a map whose keys are not strings.
        let _ = serde_json::to_writer(&mut *line, &self);
        line.push(b'\n');
    }
}

/// Which process a recording is of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The version of the format.
    pub format: u32,
    /// The process id.
    pub pid: u32,
    /// The rank when the first line was written. A report's own rank is newer.
    pub rank: u32,
    /// The machine's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The moment that every `start_ns` and `at_ns` counts from, in milliseconds since 1970.
    pub start_unix_ms: u64,
    /// The machine's memory, or the container's limit where that is smaller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit_bytes: Option<u64>,
    /// How many calls' reports could not be written. It is kept up to date in place, since a full
    /// disk has no room for another line.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unwritten_calls: u64,
}

/// The start of a call, with the memory known then. Keys mean what they do in a [`Report`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    /// The id that the call's `scope` or `close` line repeats.
    pub id: u64,
    /// The call that this one began in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
    /// The scope's name.
    pub scope: Cow<'static, str>,
    /// The scope's path.
    pub path: Cow<'static, str>,
    /// The thread that the call began on.
    pub thread: u64,
    /// When the call began: no later than its report's `start_ns`.
    pub start_ns: u64,
    /// Whether the scope is a future.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_async: bool,
    /// The heap of all threads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process_heap_bytes: Option<u64>,
    /// The resident set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_bytes: Option<u64>,
    /// What each device had in use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceLevel>,
}

/// What a device had in use at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceLevel {
    /// The device's name.
    pub device: String,
    /// Where the figure comes from.
    #[serde(default)]
    pub vram_source: VramSource,
    /// In use.
    pub vram_current_bytes: u64,
    /// The device's capacity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_total_bytes: Option<u64>,
}

/// The process's memory, read every second whatever its scopes are doing, and at its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// When it was read.
    pub at_ns: u64,
    /// The resident set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_bytes: Option<u64>,
    /// The highest that the resident set has been, by the kernel's own mark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_peak_bytes: Option<u64>,
    /// The part of the resident set that is mapped files, which the kernel can take back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_file_bytes: Option<u64>,
    /// The machine's memory, or the container's limit where that is smaller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit_bytes: Option<u64>,
    /// What each device had in use, whether or not its owners are known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceLevel>,
    /// The heap, and each device whose owners are known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holdings: Vec<Holdings>,
}

/// The end of a call that has no report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closing {
    /// The id of the call's opening.
    pub id: u64,
    /// When the call ended.
    pub at_ns: u64,
}

/// What a device spent on a call with `sync = deferred`. It comes after the call's [`Report`],
/// whose keys these are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceTime {
    /// The call's id.
    pub id: u64,
    /// The scope's name.
    pub scope: Cow<'static, str>,
    /// The scope's path.
    pub path: Cow<'static, str>,
    /// The event's path, if that is another.
    #[serde(skip)]
    pub bare_path: Option<&'static str>,
    /// The device's name.
    pub device: Cow<'static, str>,
    /// When the call began on the host. The device may have begun on its work later.
    pub start_ns: u64,
    /// From when the device had done all that was queued at the call's entry, to when it had done
    /// all that was queued at its exit.
    pub device_elapsed_ns: u64,
}

/// Stands where lines are missing. The calls that were open after them are listed next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    /// How many bytes of older lines the cap has removed so far.
    pub bytes: u64,
    /// How many bytes of lines could not be written so far.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unwritten_bytes: u64,
    /// How many of those lines were calls' reports.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unwritten_calls: u64,
}

impl Dropped {
    /// The higher of each count. A trim keeps earlier notices among the records after its own.
    #[must_use]
    pub fn or_more(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.max(other.bytes),
            unwritten_bytes: self.unwritten_bytes.max(other.unwritten_bytes),
            unwritten_calls: self.unwritten_calls.max(other.unwritten_calls),
        }
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}

/// One line of a checkpoint. Its parts follow one another, and their texts together are one value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointPart<'a> {
    /// The version of the text, which is apart from the recording's format.
    pub version: u32,
    /// Which part this is, from 0.
    pub part: u32,
    /// In the last part alone: the 32-bit FNV-1a hash of the whole text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u32>,
    /// The next stretch of the text.
    pub text: Cow<'a, str>,
}

/// Marks a recording whose process was not cut short.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// When the recorder was shut down.
    pub at_ns: u64,
    /// How the run ended. Where a recording does not say, it was orderly.
    #[serde(flatten)]
    pub ending: Option<Ending>,
    /// The bytes in large blocks still live then, for each path that had any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub heap_live_bytes: BTreeMap<String, u64>,
    /// The same for small blocks, where the sample of them is large enough to go by.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub heap_small_bytes: BTreeMap<String, u64>,
}
