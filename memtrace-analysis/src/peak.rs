//! The process's highest points and its failed allocations, as an overview gives them.

use serde::Serialize;

use memtrace_format::fields::Fields;
use memtrace_format::holdings::{
    self, Beside, Buffers, HighPoint, Holdings, LimitKind, Owner, Refusal,
};
use memtrace_format::space::{Resource, is_host_pool};

/// The highest that one resource stood in the whole process.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// Which memory.
    pub resource: Resource,
    /// The name of the device or the space.
    pub device: Option<String>,
    /// For a `Space`, the one that it is carved from, which counts the same bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
    /// How much was in use.
    pub bytes: u64,
    /// The most that a pool or a cache was seen to have taken, in use or not. That may have been at
    /// another moment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_bytes: Option<u64>,
    /// The largest buffers by their labels, where a probe gives those.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub buffers: Vec<Buffers>,
    /// The part of the heap that C and C++ had, with `track_malloc!` beside `Allocator`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native_bytes: Option<u64>,
    /// Whether no higher point can have been missed. If not, `bytes` is a lower bound.
    pub exact: bool,
    /// The scope whose allocation reached it, or where there are no owners, the innermost scope
    /// that saw it. It is empty outside scopes, and `None` where it is not known.
    pub path: Option<String>,
    /// The fields of that scope and of those around it.
    pub fields: Fields,
    /// Who held it, the largest first. They add up to `bytes`. There are none where memtrace does
    /// not see the allocations: for RSS, a probe, or a card without the listener.
    pub owners: Vec<Owner>,
    /// The tightest limit on the resource.
    pub limit_bytes: Option<u64>,
    /// What sets that limit.
    pub limit_kind: Option<LimitKind>,
    /// What else counted against that limit.
    pub beside: Beside,
}

impl Peak {
    /// A lower bound of which nothing else is known.
    pub(crate) fn at_least(resource: Resource, device: Option<&str>, bytes: u64) -> Self {
        Self {
            resource,
            device: device.map(str::to_owned),
            inside: None,
            bytes,
            reserved_bytes: None,
            buffers: Vec::new(),
            native_bytes: None,
            exact: false,
            path: None,
            fields: Fields::default(),
            owners: Vec::new(),
            limit_bytes: None,
            limit_kind: None,
            beside: Beside::default(),
        }
    }

    /// A lower bound with its owners.
    pub(crate) fn held(holdings: &Holdings) -> Self {
        Self {
            inside: holdings.inside.clone(),
            native_bytes: holdings.native_bytes,
            reserved_bytes: holdings.reserved_bytes(),
            owners: holdings.owners.clone(),
            limit_bytes: holdings.limit.map(|limit| limit.bytes),
            limit_kind: holdings.limit.map(|limit| limit.kind),
            beside: holdings.beside,
            ..Self::at_least(holdings.resource, holdings.device.as_deref(), holdings.bytes)
        }
    }

    /// Raises it to a level that a call saw, whose owners are not on record.
    pub(crate) fn raise_to(&mut self, bytes: u64) {
        if let Some(rest @ 1..) = bytes.checked_sub(self.program_bytes()) {
            let place = self.owners.partition_point(|owner| owner.bytes >= rest);
            self.owners.insert(place, holdings::owner("(not known)", rest));
            self.bytes = self.bytes.saturating_add(rest);
        }
    }

    /// Whether it is a part of the resident set.
    pub(crate) fn is_on_the_host(&self) -> bool {
        self.device.as_deref().is_some_and(is_host_pool) || self.inside.as_deref() == Some("heap")
    }

    /// [`bytes`](Self::bytes), without the owner `(memtrace)`.
    pub fn program_bytes(&self) -> u64 {
        self.bytes.saturating_sub(holdings::own_bytes(&self.owners))
    }

    pub(crate) fn reached(point: &HighPoint) -> Self {
        let (path, fields) = (Some(point.path.clone()), point.fields.clone());
        Self { exact: true, path, fields, ..Self::held(&point.holdings) }
    }
}

/// The last allocation of one resource that failed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OutOfMemory {
    /// Which memory.
    pub resource: Resource,
    /// The name of the device or the space.
    pub device: Option<String>,
    /// Whether that memory has a leak.
    #[serde(skip)]
    pub(crate) follows_a_leak: bool,
    /// How many allocations were refused there. The other figures are of the last.
    pub count: u64,
    /// The calls that they were refused in.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<RefusedCalls>,
    /// The size that was refused.
    pub requested_bytes: u64,
    /// The scope that asked for it. It is empty outside scopes.
    pub path: String,
    /// The fields of that scope and of those around it.
    pub fields: Fields,
    /// Whether the program went on with its work.
    pub recovered: bool,
    /// How much was in use then.
    pub in_use_bytes: u64,
    /// Who held it, the largest first. They add up to `in_use_bytes`.
    pub owners: Vec<Owner>,
    /// The tightest limit on the resource.
    pub limit_bytes: Option<u64>,
    /// What sets that limit.
    pub limit_kind: Option<LimitKind>,
    /// What else counted against that limit.
    pub beside: Beside,
}

impl OutOfMemory {
    #[doc(hidden)]
    pub fn of(refusal: &Refusal) -> Self {
        let holdings = &refusal.holdings;
        Self {
            follows_a_leak: false,
            resource: holdings.resource,
            device: holdings.device.clone(),
            count: refusal.count.max(1),
            calls: None,
            requested_bytes: refusal.requested_bytes,
            path: refusal.path.clone(),
            fields: refusal.fields.clone(),
            recovered: refusal.recovered,
            in_use_bytes: holdings.bytes,
            owners: holdings.owners.clone(),
            limit_bytes: holdings.limit.map(|limit| limit.bytes),
            limit_kind: holdings.limit.map(|limit| limit.kind),
            beside: holdings.beside,
        }
    }
}

/// The calls of one scope, some of which were refused memory.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RefusedCalls {
    /// The scope.
    pub path: String,
    /// How many of its calls had an allocation refused.
    pub refused: u64,
    /// How many it has had.
    pub of: u64,
    /// The fields that tell those from the rest.
    pub fields: Vec<Contrast>,
}

/// The least and the most that a field was.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Contrast {
    /// Its name.
    pub field: String,
    /// In the calls that were refused.
    pub refused: [f64; 2],
    /// In the others.
    pub succeeded: [f64; 2],
}
