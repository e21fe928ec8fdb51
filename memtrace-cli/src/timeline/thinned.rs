//! Values over time, merged into ever wider buckets so that their number stays bounded.

/// A summary of some stretch of time.
pub(super) trait Merge: Clone {
    /// Makes this a summary of `other`'s stretch as well.
    fn merge(&mut self, other: &Self);
}

/// Only buckets that hold something count, so a short run keeps every value, and so do the quiet
/// hours of a long one. Values may arrive in any order.
#[derive(Clone, Debug)]
pub(super) struct Thinned<T> {
    /// A bucket is `2^shift` nanoseconds wide.
    shift: u32,
    /// In the order of their indices.
    buckets: Vec<Bucket<T>>,
}

#[derive(Clone, Debug)]
struct Bucket<T> {
    index: u64,
    value: T,
}

impl<T> Default for Thinned<T> {
    fn default() -> Self {
        Self { shift: 0, buckets: Vec::new() }
    }
}

impl<T: Merge> Thinned<T> {
    /// Adds a value, and stays within `max_buckets`, or two.
    #[inline]
    pub(super) fn add(&mut self, at_ns: u64, value: &T, max_buckets: usize) {
        match self.buckets.last_mut() {
            Some(last) if last.index == at_ns >> self.shift => last.value.merge(value),
            _ => self.insert(at_ns, value, max_buckets),
        }
    }

    /// A copy with at most `max_buckets` buckets, or two.
    pub(super) fn thinned_to(&self, max_buckets: usize) -> Self {
        let mut copy = self.clone();
        while copy.buckets.len() > max_buckets.max(2) {
            copy.widen();
        }
        copy
    }

    /// The buckets' values, in order.
    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.buckets.iter().map(|bucket| &bucket.value)
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.buckets.iter_mut().map(|bucket| &mut bucket.value)
    }

    /// How much time a bucket stands for, or 0 while every value has one of its own.
    pub(super) fn stretch_ns(&self) -> u64 {
        if self.shift == 0 { 0 } else { 1 << self.shift }
    }

    fn insert(&mut self, at_ns: u64, value: &T, max_buckets: usize) {
        loop {
            let index = at_ns >> self.shift;
            match self.buckets.binary_search_by_key(&index, |bucket| bucket.index) {
                Ok(found) => return self.buckets[found].value.merge(value),
                Err(_) if self.buckets.len() >= max_buckets.max(2) => self.widen(),
                Err(place) => {
                    return self.buckets.insert(place, Bucket { index, value: value.clone() });
                }
            }
        }
    }

    fn widen(&mut self) {
        self.shift += 1;
        self.buckets.iter_mut().for_each(|bucket| bucket.index /= 2);
        self.buckets.dedup_by(|later, earlier| {
            let is_same = later.index == earlier.index;
            if is_same {
                earlier.value.merge(&later.value);
            }
            is_same
        });
    }
}
