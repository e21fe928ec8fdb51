//! The resident set in parts, and the process's threads and children.
//!
//! Only memtrace's thread reads them. The kernel's totals are cheap, and are read at every beat. The
//! `allocator`, the `mappings` and the `children` can each take long in a large process, so each has
//! an `allowance` of time, and its last answer stands meanwhile.

pub(super) mod allocator;
mod allowance;
mod children;
mod mappings;
mod parts;
mod threads;

use memtrace_core::base::guard::Own;
use memtrace_core::base::sync::PerProcess;
use memtrace_core::base::{clock, sys};
use memtrace_core::heap;
use memtrace_format::history::{History, Size};
use memtrace_format::host::{Highest, Host, OTHER_MAPPINGS, Part, RssParts, WRITABLE_MAPPINGS};
use memtrace_format::series::{Moment, Series};
use memtrace_format::space::SpaceId;

use self::allocator::Allocator;
use self::allowance::Allowance;
use self::mappings::Mappings;
use self::parts::Kernel;
use super::status::Status;

/// More than a reading takes of the heap.
const MEMORY: usize = 256 << 10;
/// The mappings are read again once the resident set has moved by this part of itself, or has been
/// moving for a second.
const MOVE_SHARE: u64 = 16;
const MAX_AGE_NS: u64 = 1_000_000_000;
/// Whatever the allowances say, the slow sources are read if they leave much unexplained at a high
/// that is this part above the last such one. That bounds how often it happens.
const RISING_SHARE: u64 = 8;
/// The same once the resident set has settled, or the run is over.
const SETTLED_SHARE: u64 = 32;
const MIN_UNEXPLAINED_BYTES: u64 = 4 << 20;
/// What the allocator keeps is worth explaining from this size on.
const MUCH_RETAINED_BYTES: u64 = 16 << 20;
/// A part that has moved by less has no history.
const MIN_RANGE_BYTES: u64 = 1 << 20;

/// What the readings have come to. Any thread may look.
#[derive(Debug, Default)]
struct Known {
    host: Option<Host>,
    series: Vec<(&'static str, Series)>,
}

static KNOWN: PerProcess<Own<Known>> =
    PerProcess::new(Own(Known { host: None, series: Vec::new() }));

/// The slow sources' last answers.
#[derive(Debug, Default)]
pub(crate) struct Reader {
    allocator: Allocator,
    mappings: Mappings,
    /// The time and the resident set at which those were read.
    mapped_at: (u64, u64),
    arenas: Option<u64>,
    /// The resident set at the previous reading, and at the last that could not wait.
    previous: u64,
    last_urgent: u64,
    /// The least that has been unexplained since then. Reading again would not explain it either.
    inexplicable: u64,
    /// The resident set of the highest reading, and whether its mappings were up to date.
    highest: (u64, bool),
    for_allocator: Allowance<1000>,
    for_mappings: Allowance<500>,
    for_children: Allowance<1000>,
    children_due_ns: u64,
}

impl Reader {
    /// `None` if it is too soon. The first beats would use up the allowance before a child has grown.
    fn read_children(&mut self) -> Option<u64> {
        const INTERVAL_NS: u64 = 250_000_000;
        let now_ns = clock::now_ns();
        if now_ns < self.children_due_ns {
            return None;
        }
        self.children_due_ns = now_ns + INTERVAL_NS;
        self.for_children.spend(children::bytes)
    }

    /// Takes a reading, unless the system does not tell or memory is short.
    pub(crate) fn read(&mut self, is_last: bool) {
        if !sys::has_spare_bytes(MEMORY) {
            return;
        }
        let Some(before) = Kernel::of(&Status::read()) else { return };
        let children = children::exist().then(|| self.read_children());
        let is_urgent = self.is_urgent(before, is_last);
        let has_mappings = self.read_mappings(before.resident(), is_last, is_urgent);
        let threads = (has_mappings || is_last).then(threads::commonest);
        let allocator = if is_urgent {
            Allocator::read()
        } else {
            self.for_allocator.spend(Allocator::read).flatten()
        };
        self.allocator = allocator.unwrap_or(self.allocator);
        // Again, since those may have taken a while.
        let Some(kernel) = Kernel::of(&Status::read()) else { return };
        if is_urgent {
            // By the earlier totals, since memory that came during the reading may yet be explained.
            (self.last_urgent, self.inexplicable) = (before.resident(), self.unexplained(before));
        }
        let (resident, at_ns) = (kernel.resident(), clock::now_ns());
        let is_fresh = resident.abs_diff(self.mapped_at.1) <= resident / MOVE_SHARE;
        let parts = parts::divide(kernel, &self.mappings, self.allocator, is_fresh);
        let highest = self.if_highest(parts, at_ns, is_fresh);

        let Known { host, series } = &mut KNOWN.lock().0;
        let host = host.get_or_insert_default();
        (host.parts, host.tracks_malloc) = (parts, heap::tracks_malloc());
        host.highest = highest.unwrap_or_else(|| std::mem::take(&mut host.highest));
        let count = |it: &Option<memtrace_format::host::Threads>| it.as_ref().map(|it| it.count);
        if let Some(threads) = threads.filter(|now| count(now) > count(&host.threads)) {
            host.threads = threads;
        }
        match children {
            Some(Some(bytes @ 1..)) => {
                let known = host.children.get_or_insert_default();
                (known.bytes, known.peak_bytes) = (bytes, known.peak_bytes.max(bytes));
                known.peak_with_parent_bytes = known.peak_with_parent_bytes.max(resident + bytes);
            }
            Some(None) => {}
            _ => host.children.iter_mut().for_each(|known| known.bytes = 0),
        }
        let levels = [
            (
                Part::Malloc.key(),
                allocator.filter(|_| !host.tracks_malloc).map(|it| it.beyond_rust),
            ),
            (Part::Stacks.key(), (self.mapped_at.0 > 0).then_some(parts.stacks)),
            (Part::Shared.key(), Some(parts.shared)),
            (Part::Other.key(), allocator.map(|_| parts.other)),
            (WRITABLE_MAPPINGS, Some(kernel.writable_mappings)),
            (OTHER_MAPPINGS, Some(kernel.other_mappings)),
        ];
        for (key, level) in levels {
            level.inspect(|&level| push(series, key, at_ns, level));
        }
    }

    /// Whether the last answers are too old for a new high of the resident set.
    fn is_urgent(&mut self, kernel: Kernel, is_last: bool) -> bool {
        let resident = kernel.resident();
        let moved = std::mem::replace(&mut self.previous, resident).abs_diff(resident);
        let share = if is_last || moved < resident / 512 { SETTLED_SHARE } else { RISING_SHARE };
        let unexplained = self.unexplained(kernel);
        self.inexplicable = self.inexplicable.min(unexplained);
        unexplained - self.inexplicable > MIN_UNEXPLAINED_BYTES.max(resident / SETTLED_SHARE)
            && resident > self.last_urgent + self.last_urgent / share
    }

    fn unexplained(&self, kernel: Kernel) -> u64 {
        let parts = parts::divide(kernel, &self.mappings, self.allocator, false);
        parts.other + parts.files.saturating_sub(self.mappings.in_files)
    }

    /// Says whether it has read them.
    fn read_mappings(&mut self, resident: u64, is_last: bool, is_urgent: bool) -> bool {
        let (read_ns, then) = self.mapped_at;
        let moved = resident.abs_diff(then);
        let is_old = is_last || clock::since_ns(read_ns) >= MAX_AGE_NS;
        let is_due = moved > then / MOVE_SHARE || (is_old && moved > then / 256);
        let in_arenas = || sys::malloc_state().map_or(0, |state| state.in_arenas);
        let read = || Mappings::read(in_arenas);
        let read = if is_urgent {
            self.for_mappings.overdraw(read)
        } else {
            is_due.then(|| self.for_mappings.spend(read)?).flatten()
        };
        read.map(|read| (self.mappings, self.mapped_at) = (read, (clock::now_ns(), resident)))
            .is_some()
    }

    /// The resident set creeps up by pages long after the moment that made it large, whose parts say
    /// more. So a reading has to be a hundredth higher, or else better informed.
    fn if_highest(&mut self, parts: RssParts, at_ns: u64, is_fresh: bool) -> Option<Highest> {
        let ((bytes, was_fresh), resident) = (self.highest, parts.total());
        let is_better = is_fresh && !was_fresh && resident >= bytes - bytes / 100;
        (resident > bytes + bytes / 100 || is_better).then_some(())?;
        self.highest = (resident.max(bytes), is_fresh);
        if parts.retained >= MUCH_RETAINED_BYTES {
            self.arenas = self.for_allocator.spend(allocator::arenas).flatten().or(self.arenas);
        }
        Some(Highest { at_ns, parts, files: self.mappings.files.clone(), arenas: self.arenas })
    }
}

/// A part's clock ticks in milliseconds.
fn push(all: &mut Vec<(&'static str, Series)>, key: &'static str, at_ns: u64, level: u64) {
    let index = all.iter().position(|it| it.0 == key).unwrap_or_else(|| {
        all.push((key, Series::new()));
        all.len() - 1
    });
    let (series, tick) = (&mut all[index].1, at_ns / 1_000_000);
    if series.points().last().is_none_or(|last| last.at.tick < tick) {
        series.push(Moment { tick, calls: tick, at_ns }, level);
    }
}

/// What has been read so far.
pub(super) fn latest() -> Option<Box<Host>> {
    KNOWN.lock().0.host.clone().map(Box::new)
}

/// The history of each part that has moved.
pub(super) fn histories() -> Vec<History> {
    let history = |(key, series): &(&str, Series)| {
        let (points, last) = (series.points(), series.points().last()?);
        let range =
            points.iter().map(|it| it.high).max()? - points.iter().map(|it| it.low).min()?;
        let (thread, file, lineage, freed, freed_at_work) = Default::default();
        (range >= MIN_RANGE_BYTES).then(|| History {
            space: SpaceId::RSS,
            path: (*key).to_owned(),
            thread,
            file,
            line: 0,
            size: Size::Large,
            lineage,
            now: last.at,
            bytes: last.low,
            freed,
            freed_at_work,
            series: series.clone(),
        })
    };
    KNOWN.lock().0.series.iter().filter_map(history).collect()
}

/// Forgets how the parts moved in earlier runs of this process.
pub(crate) fn begin_run() {
    KNOWN.lock().0.series.clear();
}
