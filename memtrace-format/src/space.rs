//! The places where a process keeps memory.

use serde::{Deserialize, Serialize};

use crate::units::Printable;

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// The heap of all threads.
    Heap,
    /// What this process has in use on a device.
    Vram,
    /// What any process has in use on a card whose pool this one does not use.
    WholeCard,
    /// The resident set. A leak names it only where the heap does not explain its growth.
    Rss,
    /// A `Space` that the program has named, such as a KV cache.
    Space,
}

impl Resource {
    /// Its name in a sentence.
    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        match self {
            Self::Vram => "VRAM",
            Self::WholeCard => "whole card",
            Self::Space => "space",
            Self::Heap => "heap",
            Self::Rss => "RSS",
        }
    }
}

/// Where a resource comes in a list: devices first, since they run out first.
#[inline]
pub fn listing_order(resource: Resource) -> u8 {
    match resource {
        Resource::Vram => 0,
        Resource::WholeCard => 1,
        Resource::Space => 2,
        Resource::Heap => 3,
        Resource::Rss => 4,
    }
}

/// One thing that has a level: the heap, the resident set, a device, or a program's own space.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpaceId {
    /// Its kind.
    pub resource: Resource,
    /// Its name, unless it is the heap or the resident set.
    pub device: Option<String>,
}

impl SpaceId {
    /// The heap of all threads.
    pub const HEAP: Self = Self { resource: Resource::Heap, device: None };
    /// The resident set.
    pub const RSS: Self = Self { resource: Resource::Rss, device: None };

    /// The space of this kind with this name.
    pub fn new(resource: Resource, device: Option<&str>) -> Self {
        Self { resource, device: device.map(str::to_owned) }
    }

    /// Whether it is of this kind, with this name.
    #[inline]
    pub fn is(&self, resource: Resource, device: Option<&str>) -> bool {
        self.resource == resource && self.device.as_deref() == device
    }

    /// `heap`, `cuda:0 VRAM`, `kv-cache`.
    pub fn label(&self) -> String {
        match (self.resource, &self.device) {
            (resource, Some(name)) if resource == Resource::Space || is_host_pool(name) => {
                Printable(name).to_string()
            }
            (resource, Some(device)) => format!("{} {}", Printable(device), resource.name()),
            (resource, None) => resource.name().to_owned(),
        }
    }
}

/// Whether the name of a probe or a space says that it is in the host's memory, as `cpu:ort` does.
pub fn is_host_pool(device: &str) -> bool {
    device.starts_with("cpu:")
}

/// How close memory came to its limit, for comparing cards and containers of different sizes.
///
/// Figures are ordered by their share of the limit. Those with no known limit are less than all
/// others, and are ordered by their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fullness {
    /// In units of 2^-64.
    share: Option<u128>,
    bytes: u64,
}

impl Fullness {
    /// Of this many bytes under this limit.
    pub fn new(bytes: u64, limit: Option<u64>) -> Self {
        let scaled = u128::from(bytes) << 64;
        Self { share: limit.and_then(|limit| scaled.checked_div(limit.into())), bytes }
    }
}
