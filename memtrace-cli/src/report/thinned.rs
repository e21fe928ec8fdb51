//! Values over time, merged into ever wider buckets so that their number stays bounded.

use std::collections::BTreeMap;

/// A summary of some stretch of time.
pub trait Merge {
    /// Makes this a summary of `other`'s stretch as well.
    fn merge(&mut self, other: Self);
}

/// Only buckets that hold something count, so a short run keeps every value, and so do the quiet
/// hours of a long one. Values may arrive in any order.
pub struct Thinned<T> {
    /// A bucket is `2^shift` nanoseconds wide.
    shift: u32,
    buckets: BTreeMap<u64, T>,
}

impl<T> Default for Thinned<T> {
    fn default() -> Self {
        Self { shift: 0, buckets: BTreeMap::new() }
    }
}

impl<T: Merge> Thinned<T> {
    /// Adds a value, and stays within `max_buckets`.
    pub fn add(&mut self, at_ns: u64, value: T, max_buckets: usize) {
        self.insert(at_ns >> self.shift, value);
        self.thin_to(max_buckets);
    }

    /// Widens the buckets until there are at most `max_buckets`, or two.
    pub fn thin_to(&mut self, max_buckets: usize) {
        while self.buckets.len() > max_buckets.max(2) {
            self.shift += 1;
            for (index, value) in std::mem::take(&mut self.buckets) {
                self.insert(index / 2, value);
            }
        }
    }

    /// Every bucket, in order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.buckets.values()
    }

    fn insert(&mut self, index: u64, value: T) {
        match self.buckets.get_mut(&index) {
            Some(bucket) => bucket.merge(value),
            None => drop(self.buckets.insert(index, value)),
        }
    }
}
