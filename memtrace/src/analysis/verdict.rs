//! What is said of memory that keeps rising.

use serde::Serialize;

use super::names::Names;
use crate::model::resource::Resource;

/// Fewer calls than this cannot be judged.
pub(crate) const MIN_CALLS: u64 = 8;

/// Memory that keeps rising from one call of a repeated scope to the next, and that nothing gives
/// back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Leak {
    /// The outermost repeated scope around the growth, in whose calls the rate is counted.
    pub path: String,
    /// Which memory grows.
    pub resource: Resource,
    /// For VRAM, the device.
    pub device: Option<String>,
    /// The growth for each call.
    pub bytes_per_call: u64,
    /// How many calls the growth has lasted.
    pub calls: u64,
    /// How many of them left the floor higher than they found it.
    pub rising_calls: u64,
    /// How many calls lie between two looks at the floor: 1, except with `every`. Then
    /// `rising_calls` counts all the calls between two reports if the floor rose over them.
    pub every: u64,
    /// The floor when the growth began: the process's, or the owners' where other memory hides that.
    pub from_bytes: u64,
    /// The same floor now.
    pub to_bytes: u64,
    /// How many more calls reach the limit at this rate, where the limit is known and the scope is
    /// still being called.
    pub calls_left: Option<u64>,
    /// The scopes whose allocations remain, the largest first.
    pub still_live: Vec<StillLive>,
    /// The time that `calls_left` take at the pace so far.
    pub(crate) time_left_ns: Option<u64>,
    /// Whether the rate rests on a sample.
    pub(crate) estimated: bool,
    /// Whether the run has gone on for long without the scope.
    pub(crate) stopped: bool,
    pub(crate) cause: Cause,
    /// Other memory that grows along with it.
    pub(crate) consequences: Vec<Consequence>,
}

impl Leak {
    pub(super) fn show_as(&mut self, names: &Names) {
        names.show(&mut self.path);
        self.still_live.iter_mut().for_each(|owner| names.show(&mut owner.path));
    }
}

/// A scope whose allocations pile up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StillLive {
    /// The scope's path.
    pub path: String,
    /// What it and the scopes inside it allocated and is still live, at its last exit.
    pub bytes: u64,
    /// The source file that holds the scope. It is empty until a call of the scope has ended.
    pub file: String,
    /// The scope's line in `file`.
    pub line: u32,
    /// Whether a sample of small blocks is part of `bytes`.
    pub(crate) estimated: bool,
}

/// Where a leak's memory is allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    /// In the scopes of `still_live`.
    Scopes,
    OutsideScopes,
    /// Not on Rust's heap, which is flat.
    NativeCode,
    /// On a card, by this process, and neither in its pool nor heard by the listener.
    BesideThePool,
    /// On a card, by this process or another.
    ThisOrAnotherProcess,
    /// Only a total is known.
    Unknown,
}

/// A lesser growth that is part of a leak.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Consequence {
    pub(crate) resource: Resource,
    pub(crate) device: Option<String>,
    pub(crate) bytes_per_call: u64,
}

/// Memory that rises and is no leak, or is not known to be one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Finding {
    pub(crate) kind: FindingKind,
    /// The repeated scope that saw it.
    pub(crate) path: String,
    pub(crate) resource: Resource,
    pub(crate) device: Option<String>,
    pub(crate) bytes_per_call: u64,
    pub(crate) calls: u64,
    pub(crate) from_bytes: u64,
    pub(crate) to_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingKind {
    TooFewCalls,
    RetainedByTheAllocator,
    MappedFile,
    BufferBeingFilled,
    /// The same few blocks, larger each time.
    GrowingBuffers,
    AnotherTenant,
    /// A card fills beside the pool, and nothing says whose doing that is.
    CardFilling,
}
