//! The values that a scope's numeric fields have had.

use memtrace_format::report::Report;
use memtrace_format::units::shortened;
use serde::{Deserialize, Serialize};

const MAX_FIELDS: usize = 8;
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FieldRanges(pub(crate) Vec<FieldRange>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FieldRange {
    pub(crate) name: String,
    /// In the calls that had all the memory that they asked for, and in the others.
    pub(crate) succeeded: Option<Values>,
    pub(crate) refused: Option<Values>,
    /// How many of the former had a higher value than any before.
    pub(crate) new_highs: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Values {
    pub(crate) low: f64,
    pub(crate) high: f64,
    pub(crate) count: u64,
    sum: f64,
}

impl Values {
    pub(crate) fn mean(self) -> f64 {
        self.sum / self.count as f64
    }

    fn add_to(self, total: &mut Option<Self>) {
        *total = Some(total.map_or(self, |total| Self {
            low: total.low.min(self.low),
            high: total.high.max(self.high),
            count: total.count.saturating_add(self.count),
            // JSON has no infinity.
            sum: (total.sum + self.sum).clamp(f64::MIN, f64::MAX),
        }));
    }
}

impl FieldRange {
    fn add_succeeded(&mut self, values: Values, new_highs: u64) {
        if self.succeeded.is_none_or(|so_far| values.high > so_far.high) {
            self.new_highs = self.new_highs.saturating_add(new_highs);
        }
        values.add_to(&mut self.succeeded);
    }
}

impl FieldRanges {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.0.len() <= MAX_FIELDS
    }

    #[inline(never)]
    pub(super) fn add(&mut self, report: &Report) {
        for (name, value) in report.fields.iter() {
            let Some(value) = value.number() else { continue };
            let one = Values { low: value, high: value, count: 1, sum: value };
            match self.of(name) {
                Some(range) if report.refused => one.add_to(&mut range.refused),
                Some(range) => range.add_succeeded(one, 1),
                None => {}
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for more in &other.0 {
            let Some(range) = self.of(&more.name) else { continue };
            more.refused.inspect(|values| values.add_to(&mut range.refused));
            more.succeeded.inspect(|&values| range.add_succeeded(values, more.new_highs));
        }
    }

    fn of(&mut self, name: &str) -> Option<&mut FieldRange> {
        let name = shortened(name, MAX_NAME_BYTES);
        let index = self.0.iter().position(|range| range.name == name).unwrap_or(self.0.len());
        if index == self.0.len() && index < MAX_FIELDS {
            self.0.push(FieldRange { name: name.into_owned(), ..FieldRange::default() });
        }
        self.0.get_mut(index)
    }
}
