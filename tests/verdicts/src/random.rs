//! The draws of a generated run.

use std::ops::RangeInclusive;

use proptest::prelude::Rng as _;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub struct Random(TestRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat()))
    }

    /// In `0.0..1.0`.
    pub fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.unit() < probability
    }

    pub fn within(&mut self, range: RangeInclusive<u64>) -> u64 {
        range.start() + (self.unit() * (range.end() - range.start() + 1) as f64) as u64
    }

    /// Every order of magnitude is as likely as any other.
    pub fn scale(&mut self, range: RangeInclusive<u64>) -> u64 {
        let (low, high) = (*range.start() as f64, *range.end() as f64);
        (low * (high / low).powf(self.unit())).round() as u64
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() as u64 - 1) as usize]
    }

    /// A rank from Zipf's law with this exponent, by Devroye's rejection method.
    pub fn zipf(&mut self, exponent: f64) -> u64 {
        let (power, bound) = (exponent - 1.0, (exponent - 1.0).exp2());
        loop {
            let rank = (1.0 - self.unit()).powf(-1.0 / power).floor();
            let ratio = (1.0 + 1.0 / rank).powf(power);
            if rank < i64::MAX as f64
                && self.unit() * rank * (ratio - 1.0) / (bound - 1.0) <= ratio / bound
            {
                return rank as u64;
            }
        }
    }
}
