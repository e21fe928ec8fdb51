//! Finds, with no question asked, the fields that a scope's peak grows with.

use std::collections::{BTreeMap, BTreeSet};

use memtrace::summary::Resource;
use memtrace::{FieldValue, Report};
use memtrace_format::record::Record;
use memtrace_format::space::SpaceId;

use super::gauge::Reading;
use super::others::Others;
use super::tally::Span;

const MAX_SCOPES: usize = 16;
const MAX_FIELDS: usize = 4;
const MAX_SPACES: usize = 4;
/// Of one field. Calls with any further value are passed over.
const MAX_VALUES: usize = 512;
const MIN_VALUES: usize = 3;
/// Below this, the peaks do not follow the field.
const MIN_CORRELATION: f64 = 0.5;
/// The peaks must differ by a twentieth.
const MIN_SPREAD: f64 = 0.05;

/// The peaks of the scopes that have numeric fields, in bounded memory.
#[derive(Default)]
pub struct Scatters {
    scopes: Vec<Scope>,
    refused_at_ns: Option<u64>,
}

#[derive(Default)]
struct Scope {
    path: String,
    calls: u64,
    /// Tells the fields that only number the calls.
    fields: Others,
    /// By the index of the field.
    series: Vec<(usize, Scatter)>,
}

/// One memory's peaks in one scope's calls, against one field.
pub struct Scatter {
    pub path: String,
    pub field: String,
    pub space: SpaceId,
    /// By the bits of the field's value, which for 0 and more are in its order.
    dots: BTreeMap<u64, Dot>,
    /// The values of the calls that were refused memory, likewise.
    refused: BTreeSet<u64>,
}

/// The calls with one value.
#[derive(Clone, Copy)]
pub struct Dot {
    pub value: f64,
    pub peaks: Span,
    pub calls: u64,
    /// Whether none of the peaks is a lower bound.
    pub is_exact: bool,
}

impl Scatters {
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Refusal(refusal) => {
                self.refused_at_ns = Some(refusal.at_ns).filter(|_| refusal.count == 0);
            }
            Record::Report(report) if report.fields.iter().any(|it| size(it.1).is_some()) => {
                let is_refused = report.refused || self.refused_at_ns >= Some(report.start_ns);
                self.scope(&report.path).add(report, is_refused);
            }
            _ => {}
        }
    }

    /// The next record is of another file.
    pub fn end_recording(&mut self) {
        self.refused_at_ns = None;
        self.scopes.iter_mut().for_each(|scope| scope.fields.end_recording());
    }

    /// With no room, the scope that has been called least gives way.
    fn scope(&mut self, path: &str) -> &mut Scope {
        let index = self.scopes.iter().position(|scope| scope.path == path).unwrap_or_else(|| {
            if self.scopes.len() == MAX_SCOPES {
                self.scopes.sort_by_key(|scope| std::cmp::Reverse(scope.calls));
                self.scopes.pop();
            }
            self.scopes.push(Scope { path: path.to_owned(), ..Scope::default() });
            self.scopes.len() - 1
        });
        &mut self.scopes[index]
    }

    /// For each field that some peak grows with, the scope and the memory where it grows most. The
    /// resident set counts only where the heap is not known.
    pub fn growing(&self) -> Vec<&Scatter> {
        let mut found = Vec::new();
        for Scope { calls, fields, series, .. } in &self.scopes {
            let has_heap = series.iter().any(|(_, it)| it.space.resource == Resource::Heap);
            found.extend(series.iter().filter_map(|(field, scatter)| {
                let is_redundant = has_heap && scatter.space.resource == Resource::Rss;
                let is_a_size = !fields.0[*field].is_a_counter(*calls);
                (is_a_size && !is_redundant && scatter.grows()).then_some(scatter)
            }));
        }
        found.sort_by_key(|scatter| std::cmp::Reverse(scatter.highs().width()));
        let mut fields = Vec::new();
        found.retain(|scatter| {
            fields.push(&scatter.field);
            !fields[..fields.len() - 1].contains(&&scatter.field)
        });
        found
    }
}

impl Scope {
    fn add(&mut self, report: &Report, is_refused: bool) {
        self.calls += 1;
        let sizes = report.fields.iter().filter_map(|(name, it)| Some((name, it, size(it)?)));
        for (name, shown, value) in sizes {
            let noted = self.fields.add(name, shown, report.calls.unwrap_or(1));
            let Some((field, _)) = noted.filter(|(field, _)| *field < MAX_FIELDS) else { continue };
            for Reading { space, peak, is_exact, .. } in Reading::all_of(report) {
                let is_exact = is_exact && report.outcome.is_none();
                match self.scatter(field, space) {
                    // Such a call never reached its peak.
                    Some(scatter) if is_refused => scatter.add_refused(value),
                    Some(scatter) => {
                        scatter.add(Dot { value, peaks: Span::of(peak), calls: 1, is_exact });
                    }
                    None => {}
                }
            }
        }
    }

    fn scatter(&mut self, field: usize, space: SpaceId) -> Option<&mut Scatter> {
        let known = self.series.iter().position(|it| it.0 == field && it.1.space == space);
        let index = known.or_else(|| {
            (self.series.len() < MAX_FIELDS * MAX_SPACES).then(|| {
                let (path, name) = (self.path.clone(), self.fields.0[field].name.clone());
                let (dots, refused) = Default::default();
                self.series.push((field, Scatter { path, field: name, space, dots, refused }));
                self.series.len() - 1
            })
        })?;
        Some(&mut self.series[index].1)
    }
}

impl Scatter {
    /// At most `max_dots`, evenly picked from the largest value down.
    pub fn dots(&self, max_dots: usize) -> impl Iterator<Item = &Dot> {
        self.dots.values().rev().step_by(self.dots.len().div_ceil(max_dots.max(1)).max(1))
    }

    pub fn refused(&self) -> impl Iterator<Item = f64> {
        self.refused.iter().copied().map(f64::from_bits)
    }

    pub fn largest_value(&self) -> f64 {
        self.dots.values().next_back().map_or(0.0, |dot| dot.value)
    }

    fn add_refused(&mut self, value: f64) {
        if self.refused.len() < MAX_VALUES {
            self.refused.insert(value.to_bits());
        }
    }

    fn add(&mut self, dot: Dot) {
        if let Some(known) = self.dots.get_mut(&dot.value.to_bits()) {
            known.peaks = known.peaks.and(dot.peaks);
            known.calls += 1;
            known.is_exact &= dot.is_exact;
        } else if self.dots.len() < MAX_VALUES {
            self.dots.insert(dot.value.to_bits(), dot);
        }
    }

    fn highs(&self) -> Span {
        let highs = self.dots.values().map(|dot| Span::of(dot.peaks.high));
        highs.reduce(Span::and).unwrap_or(Span::of(0))
    }

    fn grows(&self) -> bool {
        let highs = self.highs();
        self.dots.len() >= MIN_VALUES
            && highs.width() as f64 > highs.high as f64 * MIN_SPREAD
            && self.correlation() >= MIN_CORRELATION
    }

    fn correlation(&self) -> f64 {
        let mean = |of: &dyn Fn(f64, f64) -> f64| {
            let each = self.dots.values().map(|dot| of(dot.value, dot.peaks.high as f64));
            each.sum::<f64>() / self.dots.len() as f64
        };
        let (x0, y0) = (mean(&|x, _| x), mean(&|_, y| y));
        let spreads = mean(&|x, _| (x - x0).powi(2)) * mean(&|_, y| (y - y0).powi(2));
        mean(&|x, y| (x - x0) * (y - y0)) / spreads.sqrt()
    }
}

/// A number of 0 or more.
fn size(value: &FieldValue) -> Option<f64> {
    value.number().filter(|number| number.is_sign_positive())
}
