//! The limit that applies to a resource, and what else counts against it.

use memtrace_core::base::sys::{self, Rlimit};
use memtrace_core::context::Ledger;
use memtrace_cuda::listener::Heard;
use memtrace_format::holdings::{Holdings, Limit, LimitKind};
use memtrace_format::space::Resource;

use super::status::Status;
use super::{device, space};
use memtrace_core::base::system;

/// Sets the limit of holdings from some earlier moment, for which no more is known.
pub(super) fn note_limit(holdings: &mut Holdings, ledger: &Ledger) {
    if let Some(heard) = Heard::with_ledger(ledger) {
        let (total, beside) = device::last_known_beside(heard.ordinal(), holdings.bytes);
        (holdings.limit, holdings.beside) =
            (total.map(|bytes| Limit { bytes, kind: LimitKind::Card }), beside);
    } else if holdings.resource == Resource::Heap {
        holdings.limit = host_limits().min_by_key(|limit| limit.bytes);
    } else {
        space::describe(holdings, ledger);
    }
}

/// Sets the limit that refused `requested_bytes` just now, and what else counts against it.
pub(super) fn note_refusing_limit(holdings: &mut Holdings, ledger: &Ledger, requested_bytes: u64) {
    if holdings.resource != Resource::Heap {
        return note_limit(holdings, ledger);
    }
    let status = Status::read();
    let used = |limit: &Limit| {
        status.bytes(match limit.kind {
            LimitKind::AddressSpace => "VmSize:",
            LimitKind::DataSize => "VmData:",
            _ => "VmRSS:",
        })
    };
    // The kernel refuses at a process's own limits, and as a rule kills at the others.
    let refuses = |limit: &Limit| {
        matches!(limit.kind, LimitKind::AddressSpace | LimitKind::DataSize)
            && used(limit).unwrap_or(0).saturating_add(requested_bytes) > limit.bytes
    };
    let left = |limit: &Limit| limit.bytes.saturating_sub(used(limit).unwrap_or(0));
    holdings.limit = host_limits().min_by_key(|limit| (!refuses(limit), left(limit)));
    let other_bytes =
        holdings.limit.as_ref().and_then(used).and_then(|all| all.checked_sub(holdings.bytes));
    holdings.beside.other_bytes = other_bytes;
}

fn host_limits() -> impl Iterator<Item = Limit> {
    let memory = system::memory_limit();
    let is_a_containers = memory.zip(sys::physical_bytes()).is_some_and(|(ours, all)| ours < all);
    let kind = if is_a_containers { LimitKind::Cgroup } else { LimitKind::Machine };
    memory.map(|bytes| Limit { bytes, kind }).into_iter().chain(ulimits())
}

pub(crate) fn ulimits() -> impl Iterator<Item = Limit> {
    let kinds =
        [(Rlimit::AddressSpace, LimitKind::AddressSpace), (Rlimit::DataSize, LimitKind::DataSize)];
    kinds.into_iter().filter_map(|(which, kind)| Some(Limit { bytes: sys::limit(which)?, kind }))
}
