//! The columns of the table of scopes, for the terminal and the page alike.

use std::fmt::Display;

use crate::stats::ScopeStats;
use memtrace_format::units::{Bytes, Nanos, SignedBytes, about, at_least};

/// Where a table is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// A hundred characters wide, so some figures are left out.
    Terminal,
    /// The HTML report.
    Page,
}

/// One figure, for every scope.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// The heading.
    pub title: &'static str,
    /// What the figure is, in a phrase.
    pub meaning: &'static str,
    cell: fn(&ScopeStats) -> Option<Cell>,
}

/// One figure of one scope.
#[derive(Clone, Debug)]
pub struct Cell {
    /// What the column sorts by.
    pub value: i128,
    /// What is shown.
    pub text: String,
}

/// The columns that any of `scopes` has a figure for, from left to right.
pub fn columns(medium: Medium, scopes: &[ScopeStats]) -> Vec<Column> {
    let times: &[Column] = match medium {
        Medium::Terminal => &[
            Column { cell: |it| starred(&DEVICE_TOTAL, it).or_else(|| TOTAL.cell(it)), ..TOTAL },
            Column { cell: |it| starred(&DEVICE_MEDIAN, it).or_else(|| MEDIAN.cell(it)), ..MEDIAN },
            Column { cell: |it| starred(&DEVICE_P99, it).or_else(|| P99.cell(it)), ..P99 },
        ],
        Medium::Page => &[TOTAL, MEDIAN, P99, DEVICE_TOTAL, DEVICE_MEDIAN, DEVICE_P99],
    };
    let host = match medium {
        Medium::Terminal => [LIVE, RSS_NET, Column { cell: rss_unless_heap, ..RSS }],
        Medium::Page => [Column { title: "still live", ..LIVE }, RSS_NET, RSS],
    };
    let mut vram = [VRAM_DELTA, VRAM_DELTA_PCT, VRAM_PEAK_PCT, VRAM_PEAK, RESERVED];
    if scopes.iter().all(|it| it.is_of_a_space || it.device.is_none()) {
        for (column, title) in vram.iter_mut().zip(["Δspace", "Δspace %", "peak %", "space peak"])
        {
            column.title = title;
        }
    }
    // They are all that a `fast` scope or a span has of a device.
    let has_only_own = |it: &ScopeStats| it.vram_own_peak_bytes > Some(0) && it.device.is_none();
    let own: &[Column] =
        if scopes.iter().any(has_only_own) { &[OWN_VRAM_NET, OWN_VRAM_PEAK] } else { &[] };
    let all = [&[CALLS], times, &[HEAP_NET, HEAP_PEAK], &host, own, &vram].concat().into_iter();
    all.filter(|column| scopes.iter().any(|stats| column.cell(stats).is_some())).collect()
}

/// Stands under a terminal's table that has a device's time in it.
pub const DEVICE_TIME_LEGEND: &str =
    "* device time, since the scope is deferred. A time without a star is wall time on the host.";

/// The titles of the columns that a terminal does without, one by one, while it lacks room.
pub const FIRST_TO_GIVE_WAY: [&str; 8] = [
    P99.title,
    LIVE.title,
    TOTAL.title,
    RSS_NET.title,
    HEAP_NET.title,
    OWN_VRAM_NET.title,
    RESERVED.title,
    VRAM_DELTA_PCT.title,
];

const CALLS: Column = Column {
    title: "calls",
    meaning: "Finished calls",
    cell: |it| (it.calls > 0).then(|| Cell::new(it.calls, at_least(it.calls, it.counts_exact))),
};
const TOTAL: Column = Column {
    title: "total",
    meaning: "The time of all calls together",
    cell: |it| it.total_ns.map(|ns| Cell::new(ns, at_least(Nanos(ns), it.counts_exact))),
};
const MEDIAN: Column = Column {
    title: "median",
    meaning: "The median time of a call",
    cell: |it| it.median_ns.map(Cell::time),
};
const P99: Column = Column {
    title: "p99",
    meaning: "99% of calls took no longer",
    cell: |it| it.p99_ns.map(Cell::time),
};
const DEVICE_TOTAL: Column = Column {
    title: "device total",
    meaning: "The device's time for all calls that did not wait for it",
    cell: |it| {
        let exact = it.counts_exact && it.device_timed_reports >= it.reports;
        it.device_total_ns.map(|ns| Cell::new(ns, at_least(Nanos(ns), exact)))
    },
};
const DEVICE_MEDIAN: Column = Column {
    title: "device median",
    meaning: "The device's median time for a call that did not wait for it",
    cell: |it| it.device_median_ns.map(Cell::time),
};
const DEVICE_P99: Column = Column {
    title: "device p99",
    meaning: "99% of calls took the device no longer",
    cell: |it| it.device_p99_ns.map(Cell::time),
};
const HEAP_NET: Column = Column {
    title: "heap net",
    meaning: "What a call allocated less what it freed, on average",
    cell: |it| {
        it.heap_delta_bytes
            .map(|bytes| Cell::new(bytes, SignedBytes(bytes)).marked(it.heap_estimated))
    },
};
const HEAP_PEAK: Column = Column {
    title: "heap peak",
    meaning: "The most that one call added to the heap at once",
    cell: |it| Some(Cell::size(it.heap_peak_delta_bytes?).marked(it.heap_estimated)),
};
const LIVE: Column = Column {
    title: "live",
    meaning: "What the scope allocated and nothing has freed",
    cell: |it| Some(Cell::size(it.heap_live_bytes?).marked(it.heap_live_estimated)),
};
const RSS_NET: Column = Column {
    title: "RSS net",
    meaning: "How far the process's resident set moved during a call, on average",
    cell: |it| it.rss_delta_bytes.map(|bytes| Cell::new(bytes, SignedBytes(bytes))),
};
const RSS: Column = Column {
    title: "RSS",
    meaning: "The highest resident set at a call's exit",
    cell: |it| it.rss_bytes.map(Cell::size),
};
const OWN_VRAM_NET: Column = Column {
    title: "own ΔVRAM",
    meaning: "What a call itself allocated on the devices less what it freed, on average",
    cell: |it| it.vram_own_delta_bytes.map(|bytes| Cell::new(bytes, SignedBytes(bytes))),
};
const OWN_VRAM_PEAK: Column = Column {
    title: "own VRAM",
    meaning: "The most that one call itself added to the devices at once",
    cell: |it| it.vram_own_peak_bytes.map(Cell::size),
};
/// For a device whose total is not known.
const VRAM_DELTA: Column = Column {
    title: "ΔVRAM",
    meaning: "What a call left in use on the fullest device, on average",
    cell: |it| {
        let bytes = it.vram_delta_bytes.filter(|_| it.vram_delta_pct.is_none())?;
        Some(Cell::new(bytes, SignedBytes(bytes)))
    },
};
const VRAM_DELTA_PCT: Column = Column {
    title: "ΔVRAM %",
    meaning: "What a call left in use on the fullest device, on average, as a share of that device",
    cell: |it| it.vram_delta_pct.map(|pct| Cell::share(pct, format!("{pct:+.2}%"))),
};
const VRAM_PEAK_PCT: Column = Column {
    title: "peak %",
    meaning: "The most in use on the fullest device during a call, as a share of that device",
    cell: |it| {
        let pct = it.vram_peak_pct.filter(|_| it.has_moved || !it.is_of_a_space)?;
        Some(Cell::share(pct, at_least(format!("{pct:.2}%"), it.vram_peak_exact?)))
    },
};
const VRAM_PEAK: Column = Column {
    title: "VRAM peak",
    meaning: "The most in use on the fullest device during a call",
    cell: |it| {
        // A scope that never touched a space has no peak of its own there.
        let bytes = it.vram_peak_bytes.filter(|_| it.has_moved || !it.is_of_a_space)?;
        Some(Cell::new(bytes, at_least(Bytes(bytes), it.vram_peak_exact?)))
    },
};

const RESERVED: Column = Column {
    title: "reserved",
    meaning: "The most that the device's pool or cache had taken at a call's exit, in use or not",
    cell: |it| it.vram_reserved_bytes.map(Cell::size),
};

/// A terminal has room for one time. Where a call only queued its work, the device's says more.
fn starred(column: &Column, stats: &ScopeStats) -> Option<Cell> {
    column.cell(stats).map(|cell| Cell { text: format!("*{}", cell.text), ..cell })
}

/// A terminal has no room for RSS beside the heap's columns.
fn rss_unless_heap(stats: &ScopeStats) -> Option<Cell> {
    RSS.cell(stats).filter(|_| stats.heap_delta_bytes.is_none())
}

impl Column {
    /// `None` if the scope has no such figure.
    pub fn cell(&self, stats: &ScopeStats) -> Option<Cell> {
        (self.cell)(stats)
    }
}

impl Cell {
    fn new(value: impl Into<i128>, text: impl Display) -> Self {
        Self { value: value.into(), text: text.to_string() }
    }

    fn share(percent: f64, text: String) -> Self {
        Self { value: (percent * 100.0).round() as i128, text }
    }

    fn marked(self, is_estimated: bool) -> Self {
        Self { text: format!("{}{}", about(is_estimated), self.text), ..self }
    }

    fn time(nanos: u64) -> Self {
        Self::new(nanos, Nanos(nanos))
    }

    fn size(bytes: u64) -> Self {
        Self::new(bytes, Bytes(bytes))
    }
}
