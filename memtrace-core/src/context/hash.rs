//! Maps whose keys are addresses or other numbers.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// A map whose keys an allocator or a driver chose, so that it needs no defence against collisions
/// that were chosen.
pub type ByNumber<T, K = u64> = HashMap<K, T, BuildHasherDefault<NumberHasher>>;

/// An empty [`ByNumber`].
pub const fn by_number<T, K>() -> ByNumber<T, K> {
    HashMap::with_hasher(BuildHasherDefault::new())
}

/// Hashes with [`mixed`].
#[derive(Debug, Default)]
pub struct NumberHasher(u64);

impl Hasher for NumberHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        self.0 = mixed(self.0 ^ number);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// Spreads every bit over the word. Addresses are aligned, and often evenly spaced.
#[inline]
pub fn mixed(number: u64) -> u64 {
    let product = u128::from(number) * 0x9E37_79B9_7F4A_7C15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93).rotate_left(26)
}
