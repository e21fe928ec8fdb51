//! Everything that a run has to tell, as one kind of value.
//!
//! Sinks get records as they happen, the recorder writes each as a line, and the command-line tool
//! reads the lines back into the same records.
//!
//! [`wire`](crate::wire) has the lines.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use crate::call_stacks::{Address, CallStacks, Module, Share};
pub use crate::ending::Ending;
use crate::history::History;
use crate::holdings::Labels;
pub use crate::holdings::{Beside, HighPoint, Holdings, Limit, LimitKind, Owner, Refusal};
use crate::host::Host;
use crate::report::{Report, VramSource};

/// The newest format that this release writes and reads.
pub const FORMAT: u32 = 3;

/// No line is longer, its newline included. The recorder shortens text to stay within it.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// One thing that happened.
#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    /// The first line.
    Header(&'a Header),
    /// A call began.
    Open(&'a Opening),
    /// A call ended with a report.
    Report(&'a Report),
    /// A call ended without a report, because of `every` or the log level.
    Close(&'a Closing),
    /// The device has done the work of a call that did not wait for it.
    DeviceTime(&'a DeviceTime),
    /// The process's memory at one moment.
    Sample(&'a Sample),
    /// A space has stood higher than ever before.
    Peak(&'a HighPoint),
    /// An allocation failed.
    Refusal(&'a Refusal),
    /// What one owner has held so far, and for how long.
    History(&'a History),
    /// Lines are missing here: removed to keep the file within its cap, or never written.
    Dropped(&'a Dropped),
    /// The run ended.
    End(&'a End),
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
    /// The lower of `ulimit -d` and `ulimit -v`, if either is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ulimit: Option<crate::holdings::Limit>,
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
    /// The source file that holds the scope.
    #[serde(skip)]
    pub file: &'static str,
    /// The scope's line in `file`.
    #[serde(skip)]
    pub line: u32,
    /// For a method that has the function's name, its type.
    #[serde(skip)]
    pub self_type: Option<&'static str>,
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
    /// That, and what is cached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_reserved_bytes: Option<u64>,
    /// The device's capacity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_total_bytes: Option<u64>,
}

/// The process's memory, read at least once a second whatever its scopes are doing, and at its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample<O = Owner> {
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
    /// Each space whose owners are known.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub holdings: Vec<Holdings<O>>,
    /// The parts of the resident set, and the process's threads and children.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Box<Host>>,
    /// For each probe that has labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Labels>,
}

impl<O> Sample<O> {
    /// The same sample with its owners in another form. `None` if one cannot be converted.
    pub fn with_owners<P>(self, mut convert: impl FnMut(O) -> Option<P>) -> Option<Sample<P>> {
        let holdings = self.holdings.into_iter().map(|held| {
            let Holdings { resource, device, inside, bytes, native_bytes, limit, beside, .. } =
                held;
            let stacks = held.stacks;
            let owners = held.owners.into_iter().map(&mut convert).collect::<Option<_>>()?;
            Some(Holdings {
                resource,
                device,
                inside,
                bytes,
                native_bytes,
                owners,
                limit,
                beside,
                stacks,
            })
        });
        Some(Sample {
            holdings: holdings.collect::<Option<_>>()?,
            at_ns: self.at_ns,
            rss_bytes: self.rss_bytes,
            rss_peak_bytes: self.rss_peak_bytes,
            rss_file_bytes: self.rss_file_bytes,
            memory_limit_bytes: self.memory_limit_bytes,
            devices: self.devices,
            host: self.host,
            labels: self.labels,
        })
    }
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

pub(crate) fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
