//! Divides owners' bytes by call stack, as far as a record has room.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::loaded::Loaded;
use super::modules;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::context::call_stack::{self, MAX_CALLS};
use memtrace_core::context::ledger::{Change, Holding, Statement};
use memtrace_format::call_stacks::{Address, CallStacks, Share};
use memtrace_format::holdings::Owner;

/// The most that each part takes in a line, beside its lists and text.
const SHARE_BYTES: usize = 120;
const CALL_BYTES: usize = 5;
const ADDRESS_BYTES: usize = 46;
const MODULE_BYTES: usize = 26;

/// Turns call stacks on, if `MEMTRACE_STACKS` asks for them.
pub(crate) fn start() {
    let _unmetered = Unmetered::begin();
    call_stack::start();
    note_modules();
}

/// Notes what has been loaded since the last time. Call it outside the allocator.
pub(super) fn note_modules() {
    if call_stack::are_on() {
        modules::refresh();
    }
}

/// The largest shares of `owners` that fit in `line_bytes`. `None` if stacks are off.
pub(super) fn of(statement: &Statement, owners: &[Owner], line_bytes: usize) -> Option<CallStacks> {
    if !call_stack::are_on() {
        return None;
    }
    let mut parts = parts(statement, owners)?;
    // A leak must not be crowded out by all that is larger and stays as it is.
    let is_rising = |part: &Part| part.rose_at_ns >= statement.at_ns / 4 * 3;
    parts.sort_unstable_by_key(|part| Reverse(part.bytes << if is_rising(part) { 4 } else { 0 }));
    modules::with_listed(|loaded| {
        let mut table = Table { loaded, room: line_bytes, ..Table::default() };
        parts.iter().try_for_each(|part| table.add(part));
        Some(table.stacks)
    })
}

/// A share, before its calls have been numbered.
struct Part {
    owner: usize,
    bytes: u64,
    is_estimated: bool,
    rose_at_ns: u64,
    calls: &'static [usize],
}

/// An owner's small blocks have what its large ones leave, in proportion to their estimates.
fn parts(statement: &Statement, owners: &[Owner]) -> Option<Vec<Part>> {
    let keys = owners.iter().map(|it| (&*it.path, it.thread.as_deref(), it.during.as_deref()));
    let indices: BTreeMap<_, _> = keys.zip(0..).collect();
    let listed = statement.holdings.iter().filter_map(|&Holding { holder, bytes, rose_at_ns }| {
        let key = (holder.path(), holder.thread(), holder.during());
        // The exact bytes outside scopes that have no stack include every small block.
        let is_remainder = key == ("", None, None) && holder.calls().is_none();
        let bytes = Change { exact: bytes.exact.max(0), estimated: bytes.estimated.max(0) };
        Some((*indices.get(&key).filter(|_| !is_remainder)?, holder.calls(), bytes, rose_at_ns))
    });
    let mut sums = vec![Change::default(); owners.len()];
    listed.clone().for_each(|(owner, _, bytes, _): (usize, _, _, _)| sums[owner] += bytes);

    let mut parts = Vec::new();
    parts.try_reserve_exact(statement.holdings.len()).ok()?;
    parts.extend(listed.filter_map(|(owner, calls, bytes, rose_at_ns)| {
        let estimated = sums[owner].estimated as u64;
        let left = owners[owner].bytes.saturating_sub(sums[owner].exact as u64).min(estimated);
        let small = (bytes.estimated as u128 * u128::from(left)).checked_div(estimated.into());
        let small = small.unwrap_or(0) as u64;
        let bytes = Some(bytes.exact as u64 + small).filter(|&bytes| bytes > 0)?;
        Some(Part { owner, bytes, is_estimated: small > 0, rose_at_ns, calls: calls? })
    }));
    Some(parts)
}

/// Numbers addresses and modules as they come.
#[derive(Default)]
struct Table<'a> {
    loaded: &'a [Loaded],
    /// The bytes of the line that are left.
    room: usize,
    stacks: CallStacks,
    /// By return address.
    addresses: BTreeMap<usize, usize>,
}

impl Table<'_> {
    /// `None` once the room is used up.
    fn add(&mut self, part: &Part) -> Option<()> {
        self.take_room(SHARE_BYTES + CALL_BYTES * part.calls.len())?;
        let calls = part.calls.iter().map(|&call| self.address(call)).collect::<Option<_>>()?;
        let Part { owner, bytes, is_estimated: estimated, rose_at_ns, .. } = *part;
        let truncated = part.calls.len() == MAX_CALLS;
        self.stacks.shares.push(Share { owner, bytes, estimated, rose_at_ns, calls, truncated });
        Some(())
    }

    fn address(&mut self, return_address: usize) -> Option<usize> {
        if let Some(&index) = self.addresses.get(&return_address) {
            return Some(index);
        }
        self.take_room(ADDRESS_BYTES)?;
        // A call returns to what follows it, which may be of another line or function.
        let call = return_address.saturating_sub(1);
        let address = match self.loaded.iter().rfind(|it| it.addresses.contains(&call)) {
            Some(loaded) => Address {
                module: Some(self.module(loaded)?),
                offset: call.wrapping_sub(loaded.bias) as u64,
            },
            None => Address { module: None, offset: call as u64 },
        };
        self.addresses.insert(return_address, self.stacks.addresses.len());
        self.stacks.addresses.push(address);
        Some(self.stacks.addresses.len() - 1)
    }

    fn module(&mut self, Loaded { module, .. }: &Loaded) -> Option<usize> {
        self.stacks.modules.iter().position(|known| known == module).or_else(|| {
            // An escape is up to six times as long as its character.
            let is_escaped = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\');
            let text = module.path.len() + 5 * module.path.bytes().filter(is_escaped).count();
            self.take_room(MODULE_BYTES + text + module.build_id.as_ref().map_or(0, String::len))?;
            self.stacks.modules.push(module.clone());
            Some(self.stacks.modules.len() - 1)
        })
    }

    fn take_room(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room.checked_sub(bytes)?;
        Some(())
    }
}
