//! Turns a ledger's statement into owners that add up to its level.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::call_stacks;
use memtrace_core::base::{env, sys};
use memtrace_core::context::ledger::{Change, Holding, Statement};
use memtrace_core::context::path::Holder;
use memtrace_core::context::{Ledger, call_stack};
use memtrace_core::heap;
use memtrace_format::holdings::{Beside, Holdings, MAIN_THREAD, MEMTRACE, Owner, owner};
use memtrace_format::space::{Resource, SpaceId};

/// Stands for all the owners that there is no room to list.
const OTHER_OWNERS: &str = "(other owners)";

/// How much of a statement a record has room for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    pub(super) owners: usize,
    /// For their paths and files together. An escape is up to six times as long as its character.
    pub(super) text_bytes: usize,
    /// For call stacks, as they are written.
    pub(super) stack_bytes: usize,
}

impl Room {
    pub(super) const AMPLE: Self =
        Self { owners: 512, text_bytes: 48 << 10, stack_bytes: 256 << 10 };
    pub(super) const MODEST: Self = Self { owners: 64, text_bytes: 16 << 10, stack_bytes: 8 << 10 };

    pub(super) const TOTALS: Self = Self { owners: 0, text_bytes: 0, stack_bytes: 0 };

    /// For a failed allocation. With no memory to spare, the record has to fit in the reserve.
    pub(super) fn after_refusal() -> Self {
        let is_tight = call_stack::are_on() && !sys::has_spare_bytes(16 * Self::AMPLE.stack_bytes);
        Self {
            stack_bytes: if is_tight { Self::MODEST } else { Self::AMPLE }.stack_bytes,
            ..Self::AMPLE
        }
    }

    /// What each of `count` holdings has, where they share a line.
    pub(super) fn shared_by(self, count: usize) -> Self {
        let part = |bytes| 2 * bytes / count.max(2);
        Self { text_bytes: part(self.text_bytes), stack_bytes: part(self.stack_bytes), ..self }
    }
}

/// The holdings, with nothing yet said of their limit.
pub(super) fn of(ledger: &Ledger, statement: &Statement, room: Room) -> Holdings {
    let mut owners = fitted(owners_of(statement), room);
    let SpaceId { resource, device } = ledger.space().clone();
    if resource == Resource::Heap && statement.own_bytes > 0 {
        insert_in_order(&mut owners, owner(MEMTRACE, statement.own_bytes));
    }
    let stacks = call_stacks::of(statement, &owners, room.stack_bytes);
    // In a program that can have no scopes, to be outside them says nothing.
    if env::is_preloaded() {
        let mains = owners.iter_mut().filter(|owner| owner.label().is_empty());
        mains.for_each(|owner| owner.thread = Some(MAIN_THREAD.to_owned()));
    }
    Holdings {
        resource,
        device,
        inside: None,
        bytes: owners.iter().map(|owner| owner.bytes).sum(),
        native_bytes: (resource == Resource::Heap
            && heap::tracks_malloc()
            && heap::rust_bytes().is_some())
        .then_some(statement.native_bytes.min(statement.level)),
        stacks,
        owners,
        limit: None,
        beside: Beside::default(),
    }
}

/// What one path holds.
struct Share {
    holder: Option<&'static Holder>,
    bytes: u64,
    is_estimated: bool,
}

/// What is outside scopes is whatever the others leave of the level. The estimates of small blocks
/// come out of that too, and shrink in proportion if they come to more than there is.
fn owners_of(statement: &Statement) -> Vec<Share> {
    // Outside scopes, only a call stack tells a large block from the small ones.
    let (mut by_path, mut large_outside) = (BTreeMap::new(), 0);
    for &Holding { holder, bytes, .. } in &statement.holdings {
        let key = (holder.path(), holder.thread(), holder.during());
        if key != ("", None, None) {
            by_path.entry(key).or_insert((holder, Change::default())).1 += bytes;
        } else if holder.calls().is_some() {
            large_outside += bytes.exact.max(0) as u64;
        }
    }
    let sum = |part: fn(&Change) -> i64| -> u64 {
        by_path.values().map(|(_, bytes)| part(bytes).max(0) as u64).sum()
    };
    let unclaimed = statement.level.saturating_sub(sum(|bytes| bytes.exact));
    let estimated = sum(|bytes| bytes.estimated);
    let all_small = unclaimed.saturating_sub(large_outside).min(estimated);

    let (mut shares, mut outside) = (Vec::new(), unclaimed);
    for (holder, bytes) in by_path.into_values() {
        let small = bytes.estimated.max(0) as u128 * u128::from(all_small);
        let small = small.checked_div(estimated.into()).unwrap_or(0) as u64;
        outside -= small;
        let bytes = bytes.exact.max(0) as u64 + small;
        shares.push(Share { holder: Some(holder), bytes, is_estimated: small > 0 });
    }
    shares.push(Share { holder: None, bytes: outside, is_estimated: estimated > 0 });
    shares.retain(|share| share.bytes > 0);
    shares.sort_by_key(|share| Reverse(share.bytes));
    shares
}

/// The largest shares that there is room for, and one owner for the rest.
fn fitted(shares: Vec<Share>, mut room: Room) -> Vec<Owner> {
    let mut owners = Vec::new();
    let mut rest = owner(OTHER_OWNERS, 0);
    for Share { holder, bytes, is_estimated } in shares {
        let (path, source) = (holder.map_or("", Holder::path), holder.and_then(Holder::source));
        let (thread, during) = holder.map_or((None, None), |it| (it.thread(), it.during()));
        let text_bytes = path.len()
            + thread.map_or(0, str::len)
            + during.map_or(0, str::len)
            + source.map_or(0, |source| source.file.len());
        if owners.len() < room.owners && text_bytes <= room.text_bytes {
            room.text_bytes -= text_bytes;
            let mut listed = owner(path, bytes);
            listed.estimated = is_estimated;
            (listed.thread, listed.during) = (thread.map(str::to_owned), during.map(str::to_owned));
            (listed.file, listed.line) = source.map(|it| (it.file.to_owned(), it.line)).unzip();
            owners.push(listed);
        } else {
            rest.bytes += bytes;
            rest.estimated |= is_estimated;
        }
    }
    if rest.bytes > 0 {
        insert_in_order(&mut owners, rest);
    }
    owners
}

fn insert_in_order(owners: &mut Vec<Owner>, new: Owner) {
    owners.insert(owners.partition_point(|owner| owner.bytes >= new.bytes), new);
}

/// The small blocks that each path and those inside it hold, where they come to more than a few samples.
pub(super) fn small_bytes_by_path(statement: &Statement) -> BTreeMap<String, u64> {
    const MIN_BYTES: u64 = 256 << 10;

    let mut live = BTreeMap::<&str, u64>::new();
    for Holding { holder, bytes, .. } in &statement.holdings {
        for around in holder.of_path().lineage() {
            *live.entry(around.path()).or_default() += bytes.estimated.max(0) as u64;
        }
    }
    live.into_iter().filter(|it| it.1 >= MIN_BYTES).map(|it| (it.0.to_owned(), it.1)).collect()
}
