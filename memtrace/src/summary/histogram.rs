//! Quantiles of durations in little memory.
//!
//! An HDR histogram of this precision takes some 30 KiB for each scope. A scope's times lie close
//! together, so this one holds only the stretch of buckets that they cover.

use std::collections::VecDeque;

/// Each doubling has 2^5 buckets, whose middles are within 1.6% of any value in them.
const PRECISION_BITS: u32 = 5;

#[derive(Clone, Debug, Default)]
pub(super) struct Histogram {
    first_bucket: usize,
    counts: VecDeque<u64>,
    total: u64,
    min: u64,
    max: u64,
}

impl Histogram {
    #[inline]
    pub(super) fn add(&mut self, value: u64) {
        let shift = (value | 1).ilog2().saturating_sub(PRECISION_BITS);
        let bucket = ((shift as usize) << PRECISION_BITS) + (value >> shift) as usize;
        if self.total == 0 {
            (self.first_bucket, self.min) = (bucket, value);
        }
        while bucket < self.first_bucket {
            self.counts.push_front(0);
            self.first_bucket -= 1;
        }
        let index = bucket - self.first_bucket;
        if index >= self.counts.len() {
            self.counts.resize(index + 1, 0);
        }
        self.counts[index] += 1;
        self.total += 1;
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
    }

    /// The least value that `percent` of all values stay within.
    pub(super) fn percentile(&self, percent: u64) -> Option<u64> {
        let mut remaining = (u128::from(self.total) * u128::from(percent)).div_ceil(100) as u64;
        let index = self.counts.iter().position(|&count| {
            remaining = remaining.saturating_sub(count);
            remaining == 0
        })?;
        let bucket = self.first_bucket + index;
        let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
        let lowest = ((bucket - (shift << PRECISION_BITS)) as u64) << shift;
        Some((lowest + (1 << shift) / 2).clamp(self.min, self.max))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Histogram;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn percentiles_are_within_two_percent(
            mut values in prop::collection::vec((any::<u64>(), 0..64).prop_map(|(n, by)| n >> by), 1..200),
        ) {
            let mut histogram = Histogram::default();
            for &value in &values {
                histogram.add(value);
            }
            values.sort_unstable();
            for percent in [50, 99] {
                let exact = values[(values.len() * percent).div_ceil(100) - 1];
                let found = histogram.percentile(percent as u64).unwrap();
                prop_assert!(found.abs_diff(exact) <= exact / 50, "{found} for {exact}");
            }
        }
    }

    #[test]
    fn no_values_have_no_median() {
        assert_eq!(Histogram::default().percentile(50), None);
    }
}
