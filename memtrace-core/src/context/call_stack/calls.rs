//! A call stack while it is being taken.

/// A deeper stack loses its outermost calls.
pub const MAX_CALLS: usize = 128;

/// Return addresses, the innermost first.
pub(super) struct Calls {
    addresses: [usize; MAX_CALLS],
    count: usize,
}

impl Calls {
    pub(super) const fn new() -> Self {
        Self { addresses: [0; MAX_CALLS], count: 0 }
    }

    /// Adds the next call out, and says whether there is room for another.
    #[inline]
    pub(super) fn push(&mut self, address: usize) -> bool {
        if let Some(slot) = self.addresses.get_mut(self.count) {
            *slot = address;
            self.count += 1;
        }
        self.count < MAX_CALLS
    }

    pub(super) fn clear(&mut self) {
        self.count = 0;
    }

    pub(super) fn as_slice(&self) -> &[usize] {
        &self.addresses[..self.count]
    }
}
