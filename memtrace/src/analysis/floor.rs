//! One space as the calls of one scope found it.

use serde::{Deserialize, Serialize};

use super::holding::Holding;
use super::point::Tick;
use super::series::Series;
use crate::model::held::{HeldAtEntry, Resident};
use crate::model::resource::Resource;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Floor {
    pub(super) resource: Resource,
    pub(super) device: Option<String>,
    /// The process's level at each entry. Of the resident set it leaves out mapped files, and of a
    /// card what the process's own figure covers.
    pub(super) level: Series,
    pub(super) detail: Detail,
    /// What the calls kept, and what their peaks came to, added up.
    pub(super) net: i64,
    pub(super) gross: u64,
    /// What the latest call kept.
    pub(super) latest_net: i64,
    /// The level at its exit.
    pub(super) latest_exit: Option<u64>,
    /// The limit less its peak.
    pub(super) headroom: Option<u64>,
    /// What a pool held then, in use or not.
    pub(super) reserved: u64,
}

/// What is known of whose the level is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum Detail {
    #[default]
    None,
    Owners(Box<Owners>),
    Resident(Box<Makeup>),
    Card(Card),
}

/// The series of a [`HeldAtEntry`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Owners {
    pub(super) own: Holding,
    pub(super) caller: Holding,
    pub(super) outside: Holding,
}

/// The series of a [`Resident`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Makeup {
    pub(super) mapped: Series,
    pub(super) writable: Series,
    pub(super) native: Series,
    pub(super) retained: Series,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Card {
    pub(super) beside: Beside,
    /// This process's part of the level, where NVML tells it.
    pub(super) ours: Series,
}

/// What a card's level leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Beside {
    /// Nothing: the card is the only figure that there is.
    #[default]
    Nothing,
    /// The pool, or a probe's memory. The process may have more.
    Pool,
    /// Every allocation of the process.
    Process,
}

/// One call's process-wide figures.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    pub(super) entry: u64,
    pub(super) exit: u64,
    pub(super) headroom: Option<u64>,
}

impl Floor {
    pub(super) fn new(resource: Resource, device: Option<&str>) -> Self {
        Self {
            resource,
            device: device.map(str::to_owned),
            level: Series::default(),
            detail: Detail::None,
            net: 0,
            gross: 0,
            latest_net: 0,
            latest_exit: None,
            headroom: None,
            reserved: 0,
        }
    }

    pub(super) fn space(&self) -> (Resource, Option<&str>) {
        (self.resource, self.device.as_deref())
    }

    pub(super) fn owners(&self) -> Option<&Owners> {
        if let Detail::Owners(owners) = &self.detail { Some(owners) } else { None }
    }

    /// Like the other `sample_` methods, it says whether there is a notable new high.
    #[inline]
    pub(super) fn sample_levels(&mut self, tick: Tick, levels: Levels) -> bool {
        (self.latest_exit, self.headroom) = (Some(levels.exit), levels.headroom);
        self.level.push(tick, levels.entry)
    }

    /// Notes what a call kept, and how far above its start it went.
    #[inline]
    pub(super) fn count(&mut self, net: i64, peak: u64) {
        self.latest_net = net;
        self.net = self.net.saturating_add(net);
        self.gross = self.gross.saturating_add(peak);
    }

    #[inline]
    pub(super) fn sample_owners(&mut self, tick: Tick, held: &HeldAtEntry) -> bool {
        if !matches!(self.detail, Detail::Owners(_)) {
            self.detail = Detail::Owners(Box::default());
        }
        let Detail::Owners(owners) = &mut self.detail else { return false };
        owners.own.push(tick, held.own)
            | owners.caller.push(tick, held.caller)
            | owners.outside.push(tick, held.outside)
    }

    pub(super) fn sample_resident(&mut self, tick: Tick, resident: Resident) -> bool {
        if !matches!(self.detail, Detail::Resident(_)) {
            self.detail = Detail::Resident(Box::default());
        }
        let Detail::Resident(makeup) = &mut self.detail else { return false };
        makeup.mapped.push(tick, resident.mapped);
        makeup.writable.push(tick, resident.writable);
        resident.malloc.is_some_and(|malloc| {
            makeup.retained.push(tick, malloc.retained);
            makeup.native.push(tick, malloc.native)
        })
    }

    /// Call it before [`sample_levels`](Self::sample_levels): a level that leaves out something
    /// else than before starts a new series.
    pub(super) fn sample_card(&mut self, tick: Tick, beside: Beside, ours: Option<u64>) -> bool {
        if !matches!(&self.detail, Detail::Card(card) if card.beside == beside) {
            self.level = Series::default();
            self.detail = Detail::Card(Card { beside, ours: Series::default() });
        }
        let Detail::Card(card) = &mut self.detail else { return false };
        ours.is_some_and(|bytes| card.ours.push(tick, bytes))
    }

    pub(super) fn series(&self) -> Vec<&Series> {
        let mut all = vec![&self.level];
        match &self.detail {
            Detail::None => {}
            Detail::Owners(it) => {
                all.extend(
                    [&it.own, &it.caller, &it.outside].into_iter().flat_map(Holding::series),
                );
            }
            Detail::Resident(it) => {
                all.extend([&it.mapped, &it.writable, &it.native, &it.retained]);
            }
            Detail::Card(card) => all.push(&card.ours),
        }
        all
    }
}
