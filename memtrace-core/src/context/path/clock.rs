//! A path's clock, by which its blocks are given their age.
//!
//! It ticks at each of the path's calls. A path that has had only a few may be running a loop, so
//! the calls directly inside it count too. It may be running one without any scopes, so a pause
//! between two of its allocations counts as well.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memtrace_format::history::{Calls, LOOP_CALLS};
use memtrace_format::series::Moment;

use crate::base::clock;

/// Past twice this many calls, only some are counted, each for several. A hot scope's threads then
/// seldom write to the line that they share, and the count stays within about 1%.
const EXACT_BITS: u32 = 13;
/// A pause this long is a tick.
const PAUSE_NS: u64 = 1 << 25;

#[derive(Debug)]
pub(in crate::context) struct Clock {
    calls: AtomicU64,
    /// The ticks that were no calls of its own.
    others: AtomicU64,
    /// `calls` when the run began. A process may have several runs, as a test suite does.
    base: AtomicU64,
    /// The calls of the path around it, at its first call and at its latest.
    first_in: AtomicU64,
    latest_in: AtomicU64,
    /// The tick of the latest allocation that looked for a pause, and when that tick was first seen.
    seen_tick: AtomicU64,
    seen_ns: AtomicU64,
}

impl Clock {
    pub(super) const fn new() -> Self {
        Self {
            calls: AtomicU64::new(0),
            others: AtomicU64::new(0),
            base: AtomicU64::new(0),
            first_in: AtomicU64::new(0),
            latest_in: AtomicU64::new(0),
            seen_tick: AtomicU64::new(u64::MAX),
            seen_ns: AtomicU64::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn count_call(&self, id: u64, around: &Self) {
        // Multiples of the golden ratio spread evenly, whatever the pattern of a thread's calls.
        let draw = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if let Some(calls) = counted(self.calls_in_this_run(), draw) {
            self.add_calls(calls, draw, around);
        }
    }

    #[inline(never)]
    fn add_calls(&self, calls: u64, draw: u64, around: &Self) {
        let is_first = self.calls.fetch_add(calls, Relaxed) == self.base.load(Relaxed);
        let around_calls = around.calls.load(Relaxed);
        self.latest_in.store(around_calls, Relaxed);
        if is_first {
            self.first_in.store(around_calls, Relaxed);
        }
        if !around.is_a_loop() {
            let ticks =
                if calls > 1 { Some(calls) } else { counted(around.others.load(Relaxed), draw) };
            around.others.fetch_add(ticks.unwrap_or(0), Relaxed);
        }
    }

    #[inline(always)]
    fn calls_in_this_run(&self) -> u64 {
        self.calls.load(Relaxed).wrapping_sub(self.base.load(Relaxed))
    }

    #[inline]
    fn is_a_loop(&self) -> bool {
        self.calls_in_this_run() >= LOOP_CALLS
    }

    /// The moment, without its time.
    #[inline]
    pub(in crate::context) fn read(&self) -> Moment {
        let calls = self.calls.load(Relaxed);
        // A block has room for a tick of an `f32`'s precision, which is more than the counts have.
        Moment { tick: (calls + self.others.load(Relaxed)) as f32 as u64, calls, at_ns: 0 }
    }

    /// Like [`read`](Self::read), for an allocation, which may end a pause.
    #[inline]
    pub(in crate::context) fn read_at_birth(&self) -> Moment {
        if !self.is_a_loop() {
            let (tick, now_ns) = (self.read().tick, clock::now_ns_in_allocator());
            let is_new = self.seen_tick.load(Relaxed) != tick;
            if is_new || now_ns > self.seen_ns.load(Relaxed) + PAUSE_NS {
                self.others.fetch_add(u64::from(!is_new), Relaxed);
                self.seen_tick.store(self.read().tick, Relaxed);
                self.seen_ns.store(now_ns, Relaxed);
            }
        }
        self.read()
    }

    pub(super) fn now(&self) -> Moment {
        Moment { at_ns: clock::now_ns_in_allocator(), ..self.read() }
    }

    pub(super) fn calls_inside(&self, around: &Self) -> Calls {
        let (first, latest) = (self.first_in.load(Relaxed), self.latest_in.load(Relaxed));
        Calls {
            path_bytes: 0,
            count: self.calls_in_this_run(),
            during: latest.saturating_sub(first) + 1,
            since: around.calls.load(Relaxed).saturating_sub(latest),
        }
    }

    /// Counts calls from 0 again. Ticks go on, since live blocks have them.
    pub fn begin_run(&self) {
        self.base.store(self.calls.load(Relaxed), Relaxed);
    }
}

/// How many an event adds to `count`, if this `draw` makes it one of those that are counted.
#[inline(always)]
fn counted(count: u64, draw: u64) -> Option<u64> {
    let doublings = (count >> EXACT_BITS | 1).ilog2();
    (draw.leading_zeros() >= doublings).then_some(1 << doublings)
}
