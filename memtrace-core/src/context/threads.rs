//! Threads as the owners of what they allocate outside scopes.
//!
//! The main thread is left as `(outside scopes)`, with whatever no other owner accounts for.

use std::cell::Cell;

use memtrace_format::units::without_numbers;

use super::beacon;
use super::hash::{ByNumber, by_number};
use super::path::Holder;
use crate::base::guard::Bookkeeping;
use crate::base::local::local;
use crate::base::sync::Lock;
use crate::base::thread;

/// Holders are never freed. Past this many names a thread has none, and past this many pairs of a
/// thread and a path it has no `during`.
const MAX_NAMES: usize = 256;
const MAX_PAIRS: usize = 4096;
/// A thread is often named just after it starts, and may be renamed. So its name is read for each of
/// this many blocks at first, and for one in this many thereafter.
const BLOCKS_A_READING: u32 = 256;
const FIRST_READINGS: u32 = 16;

#[derive(Default)]
struct Known {
    threads: Vec<&'static Holder>,
    /// By the indices of the thread and the path.
    pairs: ByNumber<&'static Holder>,
}

static KNOWN: Lock<Known> = Lock::new(Known { threads: Vec::new(), pairs: by_number() });

struct Cache {
    blocks: Cell<u32>,
    thread: Cell<Option<&'static Holder>>,
    /// The latest pair's key and holder.
    pair: Cell<Option<(u64, &'static Holder)>>,
}

thread_local! {
    static CACHE: Cache =
        const { Cache { blocks: Cell::new(0), thread: Cell::new(None), pair: Cell::new(None) } };
}

/// The holder of a block that this thread is allocating outside scopes, unless it is the main one.
#[inline]
pub(super) fn holder_here(_: &Bookkeeping) -> Option<&'static Holder> {
    local(&CACHE, |cache| {
        let blocks = cache.blocks.replace(cache.blocks.get().wrapping_add(1));
        if blocks < FIRST_READINGS || blocks.is_multiple_of(BLOCKS_A_READING) {
            cache.thread.set(by_name(cache.thread.get()));
        }
        let thread = cache.thread.get()?;
        let Some(path) = beacon::only_path() else { return Some(thread) };
        let key = (thread.index() as u64) << 32 | path.index() as u64;
        if cache.pair.get().is_none_or(|(known, _)| known != key) {
            cache.pair.set(Some((key, pair(key, thread, path).unwrap_or(thread))));
        }
        cache.pair.get().map(|(_, holder)| holder)
    })
}

#[cold]
fn by_name(before: Option<&'static Holder>) -> Option<&'static Holder> {
    let mut buffer = [0; 64];
    let name = thread::name(&mut buffer)?;
    let is_it =
        |holder: &&Holder| holder.thread().is_some_and(|it| it.chars().eq(without_numbers(name)));
    before.filter(is_it).or_else(|| {
        let threads = &mut KNOWN.lock().threads;
        if let Some(known) = threads.iter().copied().find(is_it) {
            return Some(known);
        }
        let mut folded = String::new();
        let has_room = threads.len() < MAX_NAMES && threads.try_reserve(1).is_ok();
        (has_room && folded.try_reserve_exact(name.len()).is_ok()).then_some(())?;
        folded.extend(without_numbers(name));
        leaked(Holder::of_thread(folded.leak())).inspect(|&holder| threads.push(holder))
    })
}

#[cold]
fn pair(key: u64, thread: &'static Holder, path: &'static Holder) -> Option<&'static Holder> {
    let pairs = &mut KNOWN.lock().pairs;
    pairs.get(&key).copied().or_else(|| {
        (pairs.len() < MAX_PAIRS && pairs.try_reserve(1).is_ok()).then_some(())?;
        leaked(thread.while_in(path)).inspect(|&holder| _ = pairs.insert(key, holder))
    })
}

/// `Box::leak`, but `None` if memory has run out.
fn leaked(holder: Holder) -> Option<&'static Holder> {
    let mut one = Vec::new();
    one.try_reserve_exact(1).ok()?;
    one.push(holder);
    one.leak().first()
}
