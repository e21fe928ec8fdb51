//! A rise of a series' floor.

/// A rise that was still going on at the series' latest sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Growth {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) calls: u64,
    pub(super) rising_calls: u64,
    pub(super) per_call: f64,
    pub(super) began_ns: u64,
    /// Never before `began_ns`.
    pub(super) until_ns: u64,
    /// The index of its first point, and how many samples show it.
    pub(super) start: usize,
    pub(super) samples: u64,
    /// Whether the figure ever went down meanwhile, as memory in use does.
    pub(super) has_fallen: bool,
    /// Whether it is that of one collection that doubles its capacity.
    pub(super) doubles: bool,
    /// Whether its bytes are worked out from a number of blocks.
    pub(super) is_rough: bool,
}

impl Growth {
    /// Its height, without what the latest sample may have above the trend by chance.
    pub(super) fn bytes(&self) -> u64 {
        let by_trend =
            if self.doubles { f64::MAX } else { self.per_call * self.calls as f64 * 1.25 };
        self.to.saturating_sub(self.from).min(by_trend as u64)
    }

    /// The floor now. Where memory in use comes and goes, the latest figure may be far above it.
    pub(super) fn floor(&self) -> u64 {
        let by_trend = self.from.saturating_add((self.per_call * self.calls as f64) as u64);
        if self.has_fallen && !self.doubles { self.to.min(by_trend) } else { self.to }
    }

    /// The same rise in the calls of another scope, which has `ratio` of them to each of these.
    pub(super) fn counted_in(self, ratio: f64) -> Self {
        let scaled = |calls: u64| (calls as f64 * ratio).round() as u64;
        let (calls, rising_calls) = (scaled(self.calls).max(1), scaled(self.rising_calls));
        Self { calls, rising_calls, per_call: self.per_call / ratio, ..self }
    }

    pub(super) fn lasted_ns(&self) -> u64 {
        self.until_ns.saturating_sub(self.began_ns)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.began_ns <= other.until_ns && other.began_ns <= self.until_ns
    }
}
