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
    /// How many points show it.
    pub(super) points: usize,
    /// Whether the figure ever went down meanwhile, as memory in use does.
    pub(super) has_fallen: bool,
    /// Whether it is that of one collection that doubles its capacity.
    pub(super) doubles: bool,
}

impl Growth {
    pub(super) fn later_half(self) -> Self {
        let from = self.from.saturating_add(self.bytes() / 2);
        let began_ns = self.began_ns.midpoint(self.until_ns);
        Self { from, began_ns, calls: self.calls / 2, rising_calls: self.rising_calls / 2, ..self }
    }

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

    /// The same rise, at this share of its height.
    pub(super) fn scaled(self, share: f64) -> Self {
        let to = self.from.saturating_add((self.bytes() as f64 * share) as u64);
        Self { to, per_call: self.per_call * share, ..self }
    }

    pub(super) fn lasted_ns(&self) -> u64 {
        self.until_ns - self.began_ns
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.began_ns <= other.until_ns && other.began_ns <= self.until_ns
    }
}
