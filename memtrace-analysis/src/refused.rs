//! Which calls were refused memory, and what sets them apart from the others.

use crate::counts::Facts;
use crate::counts::ranges::FieldRange;
use crate::counts::row::contains;
use crate::peak::{Contrast, RefusedCalls};

/// With fewer refused calls, only a gap between the two ranges says anything.
const MIN_CALLS_FOR_A_TENDENCY: u64 = 3;

impl RefusedCalls {
    /// Of the scopes around `path`, the outermost of those with the most refused calls.
    pub(crate) fn around(path: &str, facts: &Facts) -> Option<Self> {
        let path = facts.families.folded(path);
        let rows = || facts.rows.iter().filter(|row| contains(&row.path, &path));
        let row = rows()
            .filter(|row| row.totals.refused > 0)
            .max_by_key(|row| (row.totals.refused, std::cmp::Reverse(row.path.len())))?;
        let mut fields: Vec<_> =
            rows().flat_map(|row| &row.totals.fields.0).filter_map(Contrast::of).collect();
        fields.sort_by(|a, b| a.field.cmp(&b.field));
        fields.dedup_by(|a, b| a.field == b.field);
        let (refused, of) = (row.totals.refused, row.totals.reports);
        Some(Self { path: row.path.clone(), refused, of, fields })
    }
}

impl Contrast {
    /// Where calls overlap, a large one is refused only now and then, so the ranges may overlap too.
    fn of(range: &FieldRange) -> Option<Self> {
        let (refused, succeeded) = (range.refused?, range.succeeded?);
        let is_apart = refused.low > succeeded.high || refused.high < succeeded.low;
        let tends_higher = refused.count >= MIN_CALLS_FOR_A_TENDENCY
            && refused.low > succeeded.mean()
            && refused.low > succeeded.low;
        (is_apart || tends_higher).then(|| Self {
            field: range.name.clone(),
            refused: [refused.low, refused.high],
            succeeded: [succeeded.low, succeeded.high],
        })
    }
}
