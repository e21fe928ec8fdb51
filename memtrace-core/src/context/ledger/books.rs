//! A ledger's table of holders, its level and its marks.
//!
//! A new peak copies nothing. It only takes a new number, and a holder saves its figure the first
//! time that it changes after that. One that has not changed since still has the peak's figure.

use triomphe::Arc;

use super::ages::Ages;
use super::entry::{Change, Entry};
use crate::base::{clock, own_memory};
use crate::context::counters;
use crate::context::epochs::Epochs;
use crate::context::path::{Holder, OUTSIDE};
use memtrace_format::fields::Fields;
use memtrace_format::history::{History, Size};
use memtrace_format::space::SpaceId;

const SIZES: [Size; 2] = [Size::Large, Size::Small];

/// The call that a thread was in when something happened.
#[derive(Clone, Debug)]
pub struct Witness {
    /// The holder of its path.
    pub holder: &'static Holder,
    pub(crate) fields: Option<Arc<Fields>>,
}

impl Witness {
    const OUTSIDE_SCOPES: Self = Self { holder: &OUTSIDE, fields: None };

    /// The fields of the call and of those around it, cut to what a record has room for.
    pub fn shown_fields(&self) -> Fields {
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
pub struct Holding {
    /// Who had it.
    pub holder: &'static Holder,
    /// How much.
    pub bytes: Change,
    /// When it last had more than ever before.
    pub rose_at_ns: u64,
}

/// A level, and the holders whose exact bytes add up to it.
#[derive(Debug)]
pub struct Statement {
    /// The bytes in use.
    pub level: u64,
    /// Each holder that had any.
    pub holdings: Vec<Holding>,
    /// When it stood so.
    pub at_ns: u64,
    /// What memtrace itself had of the heap then, which is no part of any level.
    pub own_bytes: u64,
    /// What C and C++ had of the heap then.
    pub native_bytes: u64,
}

#[derive(Debug)]
struct Line {
    holder: &'static Holder,
    now: Change,
    /// What `now` was at the peak with the number `saved_for`.
    at_peak: Change,
    saved_for: u64,
    /// The most that it has had, and when it came to that.
    highest: (i64, u64),
    /// Of a path's large blocks and of its small ones. Empty until it has either.
    ages: Vec<Ages>,
}

impl Line {
    const BLANK: Self = Self {
        holder: &OUTSIDE,
        now: Change::NONE,
        at_peak: Change::NONE,
        saved_for: 0,
        highest: (0, 0),
        ages: Vec::new(),
    };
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
    reached_at_ns: u64,
    own_bytes_at_peak: u64,
    native_bytes_at_peak: u64,
    /// When a block with an age was last allocated in a scope. Outside them, the work may be over.
    allocated_ns: u64,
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
            reached_at_ns: 0,
            own_bytes_at_peak: 0,
            native_bytes_at_peak: 0,
            allocated_ns: 0,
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

    pub(super) fn add(&mut self, entry: &Entry) {
        self.level += entry.change.exact;
        if entry.blocks > 0 && !entry.holder.path().is_empty() {
            self.allocated_ns = self.allocated_ns.max(entry.now.at_ns);
        }
        let (peak_number, allocated_ns) = (self.peak_number, self.allocated_ns);
        // With no room for a line, a statement counts the bytes as outside scopes.
        let Some(line) = self.line_of(entry.holder) else { return };
        if line.saved_for != peak_number {
            (line.at_peak, line.saved_for) = (line.now, peak_number);
        }
        line.now += entry.change;
        if line.now.exact + line.now.estimated > line.highest.0 {
            line.highest = (line.now.exact + line.now.estimated, entry.now.at_ns);
        }
        if let Some(size) = entry.size
            && let Some(Line { ages, .. }) = self.line_of(entry.holder.whole())
            && ages.try_reserve_exact(SIZES.len() - ages.len()).is_ok()
        {
            ages.resize_with(SIZES.len(), Ages::default);
            ages[size as usize].add(entry, allocated_ns);
        }
    }

    fn line_of(&mut self, holder: &'static Holder) -> Option<&mut Line> {
        if let Some(missing) = (holder.index() + 1).checked_sub(self.lines.len()) {
            self.lines.try_reserve(missing).ok()?;
            self.lines.resize_with(holder.index() + 1, || Line::BLANK);
        }
        let line = &mut self.lines[holder.index()];
        line.holder = holder;
        Some(line)
    }

    /// The first history from the place `next`, which it moves on.
    pub(super) fn next_history(&self, next: &mut usize, space: &SpaceId) -> Option<History> {
        loop {
            let (line, size) = (self.lines.get(*next / SIZES.len())?, SIZES[*next % SIZES.len()]);
            *next += 1;
            let history = line
                .ages
                .get(size as usize)
                .and_then(|it| it.history(line.holder, (space, size), self.allocated_ns));
            if history.is_some() {
                return history;
            }
        }
    }

    pub(super) fn restart_histories(&mut self) {
        self.lines.iter_mut().flat_map(|line| &mut line.ages).for_each(Ages::restart);
    }

    /// Raises the marks to the level. Call it only while no shard is open.
    pub(super) fn note_level(&mut self, witness: impl FnOnce() -> Witness) {
        self.mark = self.mark.max(self.level);
        if self.level > self.peak {
            self.peak = self.level;
            self.peak_number += 1;
            self.reached_by = witness();
            (self.reached_at_ns, self.own_bytes_at_peak) =
                (clock::now_ns_in_allocator(), own_memory::bytes());
            self.native_bytes_at_peak = counters::native_bytes();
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
        let (at_ns, own_bytes) = (self.reached_at_ns, self.own_bytes_at_peak);
        Some((
            Statement {
                at_ns,
                own_bytes,
                native_bytes: self.native_bytes_at_peak,
                ..self.statement_of(peak, at_peak)?
            },
            self.reached_by.clone(),
        ))
    }

    fn statement_of(&self, level: i64, figure: impl Fn(&Line) -> Change) -> Option<Statement> {
        let holdings = (self.lines.iter())
            .map(|line| Holding {
                holder: line.holder,
                bytes: figure(line),
                rose_at_ns: line.highest.1,
            })
            .filter(|holding| holding.bytes != Change::NONE);
        let mut statement = Statement {
            level: level.max(0) as u64,
            holdings: Vec::new(),
            at_ns: clock::now_ns_in_allocator(),
            own_bytes: own_memory::bytes(),
            native_bytes: counters::native_bytes(),
        };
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
