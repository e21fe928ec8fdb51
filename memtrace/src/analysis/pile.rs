//! The rises that one scope's calls have seen, before anything is made of them.

use std::mem::discriminant;

use super::floor::{Detail, Floor};
use super::growth::Growth;
use super::holding::Manner;
use super::row::Row;
use super::series::Series;
use super::verdict::MIN_CALLS;
use crate::model::resource::Resource;

pub(super) const MIB: u64 = 1 << 20;
/// The smallest rise that can be a leak.
pub(super) const MIN_BYTES: u64 = 2 * MIB;
/// Allocators hold pages back and hand them out again, so the resident set wanders far more.
pub(super) const MIN_RSS_BYTES: u64 = 16 * MIB;
/// A total that rises more slowly is not worth a verdict that can name no owner, until it has come
/// to [`SLOW_BYTES`].
const MIN_BYTES_A_CALL: f64 = 1024.0;
const SLOW_BYTES: u64 = 256 * MIB;

/// Thinning leaves a hot scope few points, so a rise over this many reports needs no more.
const MIN_THINNED_REPORTS: u64 = 256;
/// With no more than this many calls left there is no time to wait for more evidence.
pub(super) const URGENT_CALLS: u64 = 32;

/// Whose memory a series is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// The scope's own.
    Own(Manner),
    /// That of the scope directly around it.
    Caller(Manner),
    Outside(Manner),
    /// [`Floor::level`].
    Level,
    Mapped,
    Native,
    /// This process's part of a card's level.
    OurShare,
}

impl Source {
    pub(super) fn series_in(self, floor: &Floor) -> Option<&Series> {
        Some(match (self, &floor.detail) {
            (Self::Level, _) => &floor.level,
            (Self::Own(manner), Detail::Owners(owners)) => owners.own.series_for(manner),
            (Self::Caller(manner), Detail::Owners(owners)) => owners.caller.series_for(manner),
            (Self::Outside(manner), Detail::Owners(owners)) => owners.outside.series_for(manner),
            (Self::Mapped, Detail::Resident(makeup)) => &makeup.mapped,
            (Self::Native, Detail::Resident(makeup)) => &makeup.native,
            (Self::OurShare, Detail::Card(card)) => &card.ours,
            _ => return None,
        })
    }

    pub(super) fn manner(self) -> Option<Manner> {
        match self {
            Self::Own(manner) | Self::Caller(manner) | Self::Outside(manner) => Some(manner),
            Self::Level | Self::Mapped | Self::Native | Self::OurShare => None,
        }
    }
}

/// A rise that was still going on at the last call of the `row` that saw it.
#[derive(Clone, Copy)]
pub(super) struct Pile<'a> {
    pub(super) row: &'a Row,
    pub(super) floor: &'a Floor,
    pub(super) series: &'a Series,
    pub(super) source: Source,
    pub(super) growth: Growth,
}

impl<'a> Pile<'a> {
    pub(super) fn all_of(row: &'a Row) -> Vec<Self> {
        let mut piles = Vec::new();
        for floor in row.floors.iter() {
            let pile = |source, series, growth| Self { row, floor, series, source, growth };
            let total = |source, series: &'a Series, min_bytes| {
                Some(pile(source, series, series.growth(min_bytes)?))
            };
            let min_bytes = if floor.resource == Resource::Rss { MIN_RSS_BYTES } else { MIN_BYTES };
            let matters = |it: &Self| {
                it.growth.per_call >= MIN_BYTES_A_CALL || it.growth.bytes() >= SLOW_BYTES
            };
            piles.extend(total(Source::Level, &floor.level, min_bytes).filter(matters));
            match &floor.detail {
                Detail::None => {}
                Detail::Owners(owners) => {
                    for (source, holding) in [
                        (Source::Own as fn(Manner) -> Source, &owners.own),
                        (Source::Caller, &owners.caller),
                        (Source::Outside, &owners.outside),
                    ] {
                        piles.extend(holding.rises().map(|(manner, growth)| {
                            pile(source(manner), holding.series_for(manner), growth)
                        }));
                    }
                }
                Detail::Resident(makeup) => {
                    piles.extend(total(Source::Mapped, &makeup.mapped, MIN_RSS_BYTES));
                    piles.extend(total(Source::Native, &makeup.native, MIN_BYTES / 4));
                }
                Detail::Card(card) => piles.extend(total(Source::OurShare, &card.ours, MIN_BYTES)),
            }
        }
        piles.retain(Self::has_lasted);
        piles
    }

    fn has_lasted(&self) -> bool {
        let reports = self.growth.calls / self.row.totals.calls_a_report().max(1);
        self.growth.points as u64 >= MIN_CALLS || reports >= MIN_THINNED_REPORTS || self.is_urgent()
    }

    pub(super) fn is_urgent(&self) -> bool {
        let calls_left = self.floor.headroom.map(|bytes| bytes as f64 / self.growth.per_call);
        calls_left.is_some_and(|calls| calls as u64 <= URGENT_CALLS)
    }

    /// The path of the scope that allocated it, if one did.
    pub(super) fn owner(&self) -> Option<&'a str> {
        match self.source {
            Source::Own(_) => Some(&self.row.path),
            Source::Caller(_) => self.row.parent_path(),
            _ => None,
        }
    }

    pub(super) fn is_small(&self) -> bool {
        self.source.manner() == Some(Manner::Small)
    }

    /// Whether its bytes are only an estimate.
    pub(super) fn is_estimated(&self) -> bool {
        self.source.manner() == Some(Manner::Counted)
            || (self.is_small() && self.floor.resource == Resource::Heap)
    }

    /// Whether `other` is the same kind of rise, at the same line of source under another path.
    pub(super) fn is_twin_of(&self, other: &Self) -> bool {
        // What is not a scope's own may be seen by any scope of the epoch.
        let is_seen_in_another_epoch = || {
            let stem = |pile: &Self| Some(pile.row.path.split_once(char::is_numeric)?.0.to_owned());
            !matches!(self.source, Source::Own(_))
                && !self.growth.overlaps(&other.growth)
                && stem(self).is_some_and(|it| Some(it) == stem(other))
        };
        discriminant(&self.source) == discriminant(&other.source)
            && self.floor.space() == other.floor.space()
            && (self.row.is_twin_of(other.row) || is_seen_in_another_epoch())
    }

    /// Whether the two are of one space at one time.
    pub(super) fn coincides(&self, other: &Self) -> bool {
        self.floor.space() == other.floor.space() && self.growth.overlaps(&other.growth)
    }

    /// How many calls `row` had meanwhile.
    pub(super) fn calls_of(&self, row: &Row) -> f64 {
        if row.totals.calls.abs_diff(self.row.totals.calls) <= 1 && row.encloses(self.row)
            || std::ptr::eq(row, self.row)
        {
            return self.growth.calls as f64;
        }
        let clock = &row.floors.clock;
        clock.calls_by(self.growth.until_ns) - clock.calls_by(self.growth.began_ns)
    }

    /// The scope that its rate is counted in: the outermost that was repeated meanwhile.
    pub(super) fn lap(&self, rows: &'a [Row]) -> &'a Row {
        let enough = if self.is_urgent() { 3 } else { MIN_CALLS - 2 };
        let around = rows.iter().filter(|row| row.encloses(self.row));
        let repeated = around.filter(|row| self.calls_of(row) >= enough as f64);
        repeated.min_by_key(|row| row.path.len()).unwrap_or(self.row)
    }
}
