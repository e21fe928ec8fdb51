//! Limits that a call must stay within.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use crate::report::{Report, VramSource};
use crate::units::{Bytes, Nanos, Printable};

/// Limits for [`Report::check`]. A figure may reach its limit but not pass it.
///
/// ```
/// use memtrace::Budget;
///
/// #[global_allocator]
/// static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
///
/// fn main() {
///     let (_, report) = memtrace::measure("load", || vec![1_u8; 3 << 20]);
///     assert!(report.check(&Budget::new().heap(4 << 20)).is_ok());
///
///     let error = report.check(&Budget::new().heap(2 << 20)).unwrap_err();
///     assert_eq!(error.to_string(), "load: heap peak 3.00 MiB is over its budget of 2.00 MiB");
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Budget {
    heap: Option<Amount>,
    vram: Option<Amount>,
    vram_own: Option<Amount>,
    rss: Option<Amount>,
    rss_peak: Option<Amount>,
    time: Option<Amount>,
    accepts_lower_bounds: bool,
}

impl Budget {
    /// A budget with no limits.
    pub const fn new() -> Self {
        Self {
            heap: None,
            vram: None,
            vram_own: None,
            rss: None,
            rss_peak: None,
            time: None,
            accepts_lower_bounds: false,
        }
    }

    /// Limits the scope's own heap peak. Other threads, such as parallel tests, do not count.
    pub const fn heap(self, bytes: u64) -> Self {
        Self { heap: Some(Amount::Bytes(bytes)), ..self }
    }

    /// Limits the peak in use on each device.
    pub const fn vram(self, bytes: u64) -> Self {
        Self { vram: Some(Amount::Bytes(bytes)), ..self }
    }

    /// Limits the peak in use on each device to a percentage of its total, such as `80.0`.
    pub const fn vram_pct(self, percent: f64) -> Self {
        Self { vram: Some(Amount::Percent(percent)), ..self }
    }

    /// Limits the scope's own VRAM peak, on all CUDA devices together. Other threads, such as
    /// parallel tests on the same GPU, do not count. It needs the listener.
    pub const fn vram_own(self, bytes: u64) -> Self {
        Self { vram_own: Some(Amount::Bytes(bytes)), ..self }
    }

    /// Limits the resident set at exit.
    pub const fn rss(self, bytes: u64) -> Self {
        Self { rss: Some(Amount::Bytes(bytes)), ..self }
    }

    /// Limits the resident set at exit to a percentage of the memory limit.
    pub const fn rss_pct(self, percent: f64) -> Self {
        Self { rss: Some(Amount::Percent(percent)), ..self }
    }

    /// Limits the highest that the resident set stands during the call. That is known exactly only
    /// if the call takes the process higher than ever before, and is otherwise a lower bound.
    pub const fn rss_peak(self, bytes: u64) -> Self {
        Self { rss_peak: Some(Amount::Bytes(bytes)), ..self }
    }

    /// Like [`rss_peak`](Self::rss_peak), as a percentage of the memory limit.
    pub const fn rss_peak_pct(self, percent: f64) -> Self {
        Self { rss_peak: Some(Amount::Percent(percent)), ..self }
    }

    /// Limits the wall time.
    pub const fn time(self, limit: Duration) -> Self {
        let nanos =
            if limit.as_nanos() > u64::MAX as u128 { u64::MAX } else { limit.as_nanos() as u64 };
        Self { time: Some(Amount::Nanos(nanos)), ..self }
    }

    /// Lets a VRAM or RSS peak that is only a lower bound pass when the bound is within the limit.
    pub const fn accept_lower_bounds(self) -> Self {
        Self { accepts_lower_bounds: true, ..self }
    }

    #[doc(hidden)]
    #[inline]
    pub const fn has_limits(&self) -> bool {
        self.heap.is_some()
            || self.vram.is_some()
            || self.vram_own.is_some()
            || self.rss.is_some()
            || self.rss_peak.is_some()
            || self.time.is_some()
    }

    /// Every limit that `report` is not known to have kept.
    #[doc(hidden)]
    pub fn breaches(&self, report: &Report) -> Vec<Breach> {
        let mut breaches = Vec::new();
        let mut judge =
            |figure, device: Option<&str>, limit: Option<Amount>, seen, total, exact: bool| {
                let Some(limit) = limit else { return };
                let fault = match limit.express(seen, total) {
                    None => Fault::Absent,
                    Some(seen) if !seen.is_within(limit) => Fault::Over(seen),
                    Some(seen) if !exact && !self.accepts_lower_bounds => Fault::LowerBound(seen),
                    Some(_) => return,
                };
                breaches.push(Breach { figure, device: device.map(str::to_owned), limit, fault });
            };

        judge(Figure::Heap, None, self.heap, report.heap_peak_delta_bytes, None, true);
        let cards = || report.devices.iter().filter(|it| it.vram_source != VramSource::Space);
        if cards().next().is_none() {
            judge(Figure::Vram, None, self.vram, None, None, true);
        }
        for device in cards() {
            let (peak, total) = (Some(device.vram_peak_bytes), device.vram_total_bytes);
            judge(
                Figure::Vram,
                Some(&device.device),
                self.vram,
                peak,
                total,
                device.vram_peak_exact,
            );
        }
        judge(Figure::VramOwn, None, self.vram_own, report.vram_own_peak_bytes, None, true);
        judge(Figure::Rss, None, self.rss, report.rss_bytes, report.memory_limit_bytes, true);
        let (peak, exact) = (report.rss_peak_bytes, report.rss_peak_exact == Some(true));
        judge(Figure::RssPeak, None, self.rss_peak, peak, report.memory_limit_bytes, exact);
        judge(Figure::Time, None, self.time, Some(report.elapsed_ns), None, true);
        breaches
    }
}

impl Report {
    /// Checks the call against a budget.
    ///
    /// # Errors
    ///
    /// When a figure is over its limit. Also when a limited figure is absent, or is a lower bound
    /// that the budget does not [accept](Budget::accept_lower_bounds): what is not known never passes.
    pub fn check(&self, budget: &Budget) -> Result<(), BudgetError> {
        let breaches = budget.breaches(self);
        if breaches.is_empty() {
            return Ok(());
        }
        Err(BudgetError { path: self.path.to_string(), breaches })
    }
}

/// The limits that a call did not keep. It names the scope, each figure and each limit.
#[derive(Clone, PartialEq)]
pub struct BudgetError {
    path: String,
    breaches: Vec<Breach>,
}

impl Display for BudgetError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let breaches: Vec<_> = self.breaches.iter().map(Breach::to_string).collect();
        write!(f, "{}: {}", Printable(&self.path), breaches.join("; "))
    }
}

/// The same as `Display`, because `unwrap` and a test's `?` are how most people will see it.
impl fmt::Debug for BudgetError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for BudgetError {}

/// One limit that a call is not known to have kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Breach {
    /// What is limited.
    pub figure: Figure,
    /// On which device.
    pub device: Option<String>,
    /// The limit.
    pub limit: Amount,
    /// What is wrong.
    pub fault: Fault,
}

/// What a budget can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// The scope's own heap peak.
    Heap,
    /// A device's peak.
    Vram,
    /// The scope's own peak on all devices.
    VramOwn,
    /// The resident set at exit.
    Rss,
    /// The resident set's peak.
    RssPeak,
    /// The wall time.
    Time,
}

impl Figure {
    /// Its key in `budget(...)`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Vram => "vram",
            Self::VramOwn => "vram_own",
            Self::Rss => "rss",
            Self::RssPeak => "rss_peak",
            Self::Time => "time",
        }
    }
}

/// Why a limit is not known to have been kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The figure is above it.
    Over(Amount),
    /// The figure is within it, and may be too low.
    LowerBound(Amount),
    /// There is no figure.
    Absent,
}

impl Display for Breach {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let figure = match (self.figure, &self.device) {
            (Figure::Heap, _) => "heap peak",
            (Figure::Vram, None) => "VRAM peak",
            (Figure::Vram, Some(device)) => &format!("VRAM peak on {}", Printable(device)),
            (Figure::VramOwn, _) => "own VRAM peak",
            (Figure::Rss, _) => "RSS",
            (Figure::RssPeak, _) => "RSS peak",
            (Figure::Time, _) => "time",
        };
        let limit = self.limit;
        match self.fault {
            // Rounding can make the two look the same.
            Fault::Over(seen) if seen.to_string() == limit.to_string() => {
                write!(f, "{figure} {seen:#} is over its budget of {limit:#}")
            }
            Fault::Over(seen) => write!(f, "{figure} {seen} is over its budget of {limit}"),
            Fault::LowerBound(seen) => write!(
                f,
                "{figure} ≥{seen} is only a lower bound, which cannot meet a budget of {limit} \
                 unless that has `accept_lower_bounds`"
            ),
            Fault::Absent => {
                let why = match (self.figure, &self.device) {
                    (Figure::Heap, _) => "`memtrace::Allocator` is not the global allocator",
                    (Figure::Vram, None) => "no device is in use",
                    (Figure::Vram, Some(_)) => "the device's total is not known",
                    (Figure::VramOwn, _) => {
                        "the CUDA listener is not on: `memtrace doctor` says why"
                    }
                    (Figure::Rss | Figure::RssPeak | Figure::Time, _) => "it was not measured",
                };
                write!(f, "{figure} cannot be checked against its budget of {limit}: {why}")
            }
        }
    }
}

/// A limit, or a figure in its limit's unit. `{:#}` prints it unrounded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// A size.
    Bytes(u64),
    /// A share of a total.
    Percent(f64),
    /// A time.
    Nanos(u64),
}

impl Amount {
    /// `figure` in the same unit as this limit.
    fn express(self, figure: Option<u64>, total: Option<u64>) -> Option<Self> {
        let figure = figure?;
        Some(match self {
            Self::Bytes(_) => Self::Bytes(figure),
            Self::Nanos(_) => Self::Nanos(figure),
            Self::Percent(_) => {
                Self::Percent(figure as f64 * 100.0 / total.filter(|&total| total > 0)? as f64)
            }
        })
    }

    /// Nothing is within a limit of NaN.
    fn is_within(self, limit: Self) -> bool {
        self.value() <= limit.value()
    }

    /// The number, without its unit.
    pub fn value(self) -> f64 {
        match self {
            Self::Bytes(value) | Self::Nanos(value) => value as f64,
            Self::Percent(value) => value,
        }
    }

    /// The unit, as an event has it.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Bytes(_) => "bytes",
            Self::Percent(_) => "pct",
            Self::Nanos(_) => "ns",
        }
    }
}

impl Display for Amount {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Percent(percent) if f.alternate() => write!(f, "{percent}%"),
            Self::Percent(percent) => write!(f, "{percent:.2}%"),
            _ if f.alternate() => write!(f, "{} {}", self.value(), self.unit()),
            Self::Bytes(bytes) => Bytes(bytes).fmt(f),
            Self::Nanos(nanos) => Nanos(nanos).fmt(f),
        }
    }
}
