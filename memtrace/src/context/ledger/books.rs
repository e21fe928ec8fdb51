//! A ledger's table of holders, its level and its marks.
//!
//! A new peak copies nothing. It only takes a new number, and a holder saves its figure the first
//! time that it changes after that. One that has not changed since still has the peak's figure.

use std::ops::AddAssign;

use triomphe::Arc;

use crate::context::epochs::Epochs;
use crate::context::path::{Holder, OUTSIDE};
use crate::model::fields::Fields;

/// A change in what a holder has, or all of them together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Change {
    /// In blocks that are known one by one. Only these move the level.
    pub(crate) exact: i64,
    /// In small blocks, judged by a sample. Their true sum is among the bytes outside scopes.
    pub(crate) estimated: i64,
}

impl Change {
    const NONE: Self = Self { exact: 0, estimated: 0 };

    #[inline]
    pub(crate) fn exact(bytes: i64) -> Self {
        Self { exact: bytes, ..Self::NONE }
    }

    #[inline]
    pub(crate) fn estimated(bytes: i64) -> Self {
        Self { estimated: bytes, ..Self::NONE }
    }
}

impl AddAssign for Change {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.exact += other.exact;
        self.estimated += other.estimated;
    }
}

/// The call that a thread was in when something happened.
#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub(crate) holder: &'static Holder,
    pub(crate) fields: Option<Arc<Fields>>,
}

impl Witness {
    const OUTSIDE_SCOPES: Self = Self { holder: &OUTSIDE, fields: None };

    /// The fields of the call and of those around it, cut to what a record has room for.
    pub(crate) fn shown_fields(&self) -> Fields {
        let mut fields = self.fields.as_deref().cloned().unwrap_or_default();
        fields.shorten(4096);
        fields
    }
}

impl Default for Witness {
    fn default() -> Self {
        Self::OUTSIDE_SCOPES
    }
}

/// What one holder had at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holding {
    pub(crate) holder: &'static Holder,
    pub(crate) bytes: Change,
}

/// A level, and the holders whose exact bytes add up to it.
#[derive(Debug)]
pub(crate) struct Statement {
    pub(crate) level: u64,
    pub(crate) holdings: Vec<Holding>,
}

#[derive(Clone, Copy, Debug)]
struct Line {
    holder: &'static Holder,
    now: Change,
    /// What `now` was at the peak with the number `saved_for`.
    at_peak: Change,
    saved_for: u64,
}

impl Line {
    const BLANK: Self =
        Self { holder: &OUTSIDE, now: Change::NONE, at_peak: Change::NONE, saved_for: 0 };
}

/// The default stands in for books that a fork has spoiled, and gives no statement.
#[derive(Debug, Default)]
pub(super) struct Books {
    is_trusted: bool,
    /// By the holder's index.
    lines: Vec<Line>,
    level: i64,
    /// The highest level in the current epoch.
    mark: i64,
    epochs: Epochs,
    peak: i64,
    peak_number: u64,
    reached_by: Witness,
}

impl Books {
    pub(super) const fn new() -> Self {
        Self {
            is_trusted: true,
            lines: Vec::new(),
            level: 0,
            mark: 0,
            epochs: Epochs::new(),
            peak: 0,
            peak_number: 0,
            reached_by: Witness::OUTSIDE_SCOPES,
        }
    }

    pub(super) fn distrust(&mut self) {
        self.is_trusted = false;
    }

    pub(super) fn level(&self) -> u64 {
        self.level.max(0) as u64
    }

    pub(super) fn peak(&self) -> u64 {
        self.peak as u64
    }

    /// How far the level may rise without passing the mark.
    pub(super) fn room(&self) -> i64 {
        self.mark - self.level
    }

    pub(super) fn add(&mut self, holder: &'static Holder, change: Change) {
        self.level += change.exact;
        let missing = (holder.index() + 1).saturating_sub(self.lines.len());
        if missing > 0 {
            // With no room for a line, a statement counts the bytes as outside scopes.
            if self.lines.try_reserve(missing).is_err() {
                return;
            }
            self.lines.resize(holder.index() + 1, Line::BLANK);
        }
        let line = &mut self.lines[holder.index()];
        if line.saved_for != self.peak_number {
            (line.at_peak, line.saved_for) = (line.now, self.peak_number);
        }
        line.holder = holder;
        line.now += change;
    }

    /// Raises the marks to the level. Call it only while no shard is open.
    pub(super) fn note_level(&mut self, witness: impl FnOnce() -> Witness) {
        self.mark = self.mark.max(self.level);
        if self.level > self.peak {
            self.peak = self.level;
            self.peak_number += 1;
            self.reached_by = witness();
        }
    }

    /// Forgets every level but the present one. Call it only while no shard is open.
    pub(super) fn restart_peak(&mut self) {
        self.lower_mark();
        self.peak = 0;
        self.note_level(Witness::default);
    }

    pub(super) fn held_by(&self, holder: &Holder) -> Change {
        self.lines.get(holder.index()).map_or(Change::NONE, |line| line.now)
    }

    pub(super) fn statement(&self) -> Option<Statement> {
        self.statement_of(self.level, |line| line.now)
    }

    pub(super) fn peak_above(&self, bytes: u64) -> Option<(Statement, Witness)> {
        let at_peak =
            |line: &Line| if line.saved_for == self.peak_number { line.at_peak } else { line.now };
        let peak = Some(self.peak).filter(|&peak| peak as u64 > bytes)?;
        Some((self.statement_of(peak, at_peak)?, self.reached_by.clone()))
    }

    fn statement_of(&self, level: i64, figure: impl Fn(&Line) -> Change) -> Option<Statement> {
        let holdings = (self.lines.iter())
            .map(|line| Holding { holder: line.holder, bytes: figure(line) })
            .filter(|holding| holding.bytes != Change::NONE);
        let mut statement = Statement { level: level.max(0) as u64, holdings: Vec::new() };
        statement.holdings.try_reserve_exact(holdings.clone().count()).ok()?;
        statement.holdings.extend(holdings);
        self.is_trusted.then_some(statement)
    }

    /// Lowers the mark to the level without erasing another watch's peak.
    fn lower_mark(&mut self) {
        if self.mark > self.level {
            self.epochs.end(std::mem::replace(&mut self.mark, self.level).max(0) as u64);
        }
    }

    pub(super) fn hold_epoch(&mut self) -> u64 {
        self.lower_mark();
        self.epochs.hold()
    }

    pub(super) fn highest_since(&self, epoch: u64) -> u64 {
        self.epochs.highest_since(epoch).max(self.mark.max(0) as u64)
    }

    pub(super) fn release_epoch(&mut self, epoch: u64) {
        self.epochs.release(epoch);
    }
}
