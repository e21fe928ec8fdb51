//! What one owner has held over the run, and when the blocks were allocated that it still holds.

use memtrace_format::history::{Freed, History, Size};
use memtrace_format::holdings::MAIN_THREAD;
use memtrace_format::series::{Cohort, Moment, Series};
use memtrace_format::space::SpaceId;

use super::entry::Entry;
use crate::base::env;
use crate::context::path::Holder;

/// One owner's blocks of one size.
#[derive(Clone, Debug, Default)]
pub(super) struct Ages {
    series: Series,
    bytes: i64,
    blocks: i64,
    /// The latest tick in which those changed, and what they were at its start.
    latest: (u64, i64, i64),
    /// `bytes` at the end of the latest tick with an allocation, less older blocks that it freed.
    bytes_after_allocating: i64,
    /// What the latest two calls that another followed had freed after their last allocation.
    replaced: [i64; 2],
    /// The oldest point that has lost blocks since then.
    oldest_changed: Option<usize>,
    /// What it has freed since then, and the part of that which some scope's allocation has followed.
    freed: Freed,
    freed_at_work: Freed,
}

impl Ages {
    /// `allocated_ns` is when any scope last allocated in the space.
    pub(super) fn add(&mut self, entry: &Entry, allocated_ns: u64) {
        let Entry { change, blocks, birth, now, .. } = *entry;
        if now.tick > self.latest.0 {
            self.settle_if_called_again(now);
            self.latest = (now.tick, self.bytes, self.blocks);
        }
        let bytes = change.exact + change.estimated;
        let life = now.tick.saturating_sub(birth);
        let is_new = self.series.points().last().is_none_or(|last| last.first_tick < birth);
        if is_new && life == 0 {
            self.begin_cohort(now);
        }
        (self.bytes, self.blocks) = (self.bytes + bytes, self.blocks + blocks);
        if life == 0 {
            self.bytes_after_allocating += bytes;
        }
        let points = self.series.points_mut();
        // Blocks from before the run began have no cohort.
        let Some(index) = points.iter().rposition(|it| it.first_tick <= birth) else { return };
        let cohort = Cohort { bytes, blocks, longest_life: life };
        if life == 0 {
            points[index].survivors.add(cohort);
        } else {
            points[index].since.add(cohort);
            if self.freed.until_ns < allocated_ns {
                self.freed_at_work = self.freed;
            }
            self.freed = Freed {
                bytes: self.freed.bytes.saturating_add_signed(-bytes),
                until_ns: now.at_ns.max(self.freed.until_ns),
            };
            self.oldest_changed = Some(self.oldest_changed.map_or(index, |it| it.min(index)));
        }
    }

    fn begin_cohort(&mut self, now: Moment) {
        self.settle();
        self.series.push(now, self.latest.1.max(0) as u64);
        if let Some(point) = self.series.points_mut().last_mut() {
            point.blocks = self.latest.2.max(0) as u64;
        }
    }

    /// A call that replaces a buffer frees the old one after its last allocation. That this was work
    /// shows only at the next call, which may allocate nothing.
    fn settle_if_called_again(&mut self, now: Moment) {
        let last = self.series.points().last();
        if last.is_some_and(|last| last.at.tick == self.latest.0 && last.at.calls < now.calls) {
            self.replaced = [self.replaced[1], self.bytes_after_allocating - self.bytes];
            self.settle();
        }
    }

    /// No call follows the last one. Of what that freed, as much as each call replaces was work.
    fn bytes_at_work(&self) -> i64 {
        let usual = self.replaced[0].min(self.replaced[1]);
        self.bytes_after_allocating - usual.min(self.bytes_after_allocating - self.bytes).max(0)
    }

    /// The owner is still at work, so what it has freed was not freed by a program on its way out.
    fn settle(&mut self) {
        if let Some(oldest) = self.oldest_changed.take() {
            for point in &mut self.series.points_mut()[oldest..] {
                point.survivors.add(std::mem::take(&mut point.since));
            }
        }
        (self.bytes_after_allocating, self.freed, self.freed_at_work) =
            (self.bytes, Freed::default(), Freed::default());
    }

    pub(super) fn restart(&mut self) {
        *self = Self { bytes: self.bytes, blocks: self.blocks, ..Self::default() };
    }

    /// `None` if the owner has never kept a block, or is meant to.
    pub(super) fn history(
        &self,
        holder: &Holder,
        (space, size): (&SpaceId, Size),
        allocated_ns: u64,
    ) -> Option<History> {
        let points = self.series.points();
        let has_kept_any = points.len() > 2 || points.iter().any(|it| it.survivors.bytes > 0);
        (has_kept_any && !holder.retains()).then(|| {
            let ((now, lineage), source) =
                (holder.calls_so_far(), holder.source().unwrap_or_default());
            let mut ages = self.clone();
            ages.settle_if_called_again(now);
            let bytes = ages.bytes_at_work().max(0) as u64;
            let Self { mut series, freed, freed_at_work, .. } = ages;
            // A recording has no more than this, and the run's own summary must agree with it.
            for point in series.points_mut() {
                *point = <[u64; 14]>::from(*point).into();
            }
            History {
                space: space.clone(),
                path: holder.path().to_owned(),
                thread: holder
                    .thread()
                    .or(env::is_preloaded().then_some(MAIN_THREAD))
                    .map(str::to_owned),
                file: source.file.to_owned(),
                line: source.line,
                size,
                lineage,
                now,
                bytes,
                freed,
                freed_at_work: if freed.until_ns < allocated_ns { freed } else { freed_at_work },
                series,
            }
        })
    }
}
