//! Quantiles of durations in little memory.
//!
//! An HDR histogram of this precision takes some 30 KiB for each scope. A scope's times lie close
//! together, so this one holds only the stretch of buckets that they cover.

use serde::{Deserialize, Serialize};

/// Each doubling has 2^5 buckets, whose middles are within 1.6% of any value in them.
const PRECISION_BITS: u32 = 5;
const BUCKETS: usize = (65 - PRECISION_BITS as usize) << PRECISION_BITS;

/// More calls than any run makes, and few enough that those of all shards add up without overflow.
pub(super) const MAX_COUNT: u64 = 1 << 52;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Histogram {
    first_bucket: usize,
    counts: Vec<u64>,
    total: u64,
    min: u64,
    max: u64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { first_bucket: 0, counts: Vec::new(), total: 0, min: u64::MAX, max: 0 }
    }
}

impl Histogram {
    pub(super) fn is_sound(&self) -> bool {
        let sum = self.counts.iter().fold(0_u64, |sum, &count| sum.saturating_add(count));
        self.first_bucket.saturating_add(self.counts.len()) <= BUCKETS
            && (self.counts.is_empty() || self.min <= self.max)
            && self.total == sum
            && self.total <= MAX_COUNT
    }

    #[inline]
    pub(super) fn add(&mut self, value: u64) {
        let shift = (value | 1).ilog2().saturating_sub(PRECISION_BITS);
        *self.count_of(((shift as usize) << PRECISION_BITS) + (value >> shift) as usize) += 1;
        self.include(1, value, value);
    }

    /// An empty one in the same memory.
    pub(super) fn cleared(mut self) -> Self {
        self.counts.clear();
        Self { counts: self.counts, ..Self::default() }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (bucket, count) in (other.first_bucket..).zip(&other.counts) {
            *self.count_of(bucket) += count;
        }
        self.include(other.total, other.min, other.max);
    }

    #[inline]
    fn include(&mut self, count: u64, min: u64, max: u64) {
        (self.total, self.min, self.max) =
            (self.total + count, self.min.min(min), self.max.max(max));
    }

    #[inline]
    fn count_of(&mut self, bucket: usize) -> &mut u64 {
        if bucket.wrapping_sub(self.first_bucket) >= self.counts.len() {
            self.extend_to(bucket);
        }
        &mut self.counts[bucket - self.first_bucket]
    }

    #[cold]
    fn extend_to(&mut self, bucket: usize) {
        if self.counts.is_empty() {
            self.first_bucket = bucket;
        }
        let below = self.first_bucket.saturating_sub(bucket);
        self.counts.splice(..0, std::iter::repeat_n(0, below));
        self.first_bucket -= below;
        self.counts.resize(self.counts.len().max(bucket - self.first_bucket + 1), 0);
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
        #![proptest_config(test_support::seeded(200))]

        #[test]
        fn percentiles_are_within_two_percent(
            mut values in prop::collection::vec((any::<u64>(), 0..64).prop_map(|(n, by)| n >> by), 1..200),
        ) {
            let mut halves = [Histogram::default(), Histogram::default()];
            for (index, &value) in values.iter().enumerate() {
                halves[index % 2].add(value);
            }
            let [mut histogram, other] = halves;
            histogram.merge(&other);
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
