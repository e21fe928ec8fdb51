//! How well blocks on the host fill what is taken from the system for them.
//!
//! An arena takes regions of ever greater size, and `malloc` cannot always use a freed block again.
//! Either runs out while part of it is free, and the sweep shows how large a part.

/// An arena that doubles has needed at least half of itself.
const MAX_UNUSED: f64 = 0.5;
/// The first regions say nothing of the later ones.
const MIN_BYTES: u64 = 8 << 20;
/// The resident set gains this much from code that is run and stacks that grow.
const NOISE_BYTES: u64 = 2 << 20;

/// What was taken from the system at a call's peak.
#[derive(Clone, Copy, Debug)]
pub enum Taken {
    /// By an arena, in steps. The next step may be like the worst so far.
    Reserved(u64),
    /// By `malloc`, as the resident set shows. That is rough, so the largest call counts.
    Resident(u64),
}

/// One space over the sweep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filling {
    /// What was in use before the first call.
    base: Option<u64>,
    highest: u64,
    /// The share of the rest that was never needed.
    unused: f64,
}

impl Filling {
    /// Takes note of a call, by what was in use at its entry and at its peak.
    pub fn add(&mut self, entry: u64, peak: u64, taken: Taken) {
        let base = *self.base.get_or_insert(entry);
        self.highest = self.highest.max(peak);
        let (Taken::Reserved(bytes) | Taken::Resident(bytes)) = taken;
        let Some(growth) = bytes.checked_sub(base).filter(|&it| it >= MIN_BYTES) else { return };
        let free = Some(bytes.saturating_sub(self.highest)).filter(|&it| it > NOISE_BYTES);
        let unused = (free.unwrap_or(0) as f64 / growth as f64).min(MAX_UNUSED);
        match taken {
            Taken::Reserved(_) => self.unused = self.unused.max(unused),
            Taken::Resident(_) if peak == self.highest => self.unused = unused,
            Taken::Resident(_) => {}
        }
    }

    /// How much of this much room is not to be counted on.
    pub fn unusable(self, bytes: u64) -> u64 {
        (bytes.saturating_sub(self.base.unwrap_or(0)) as f64 * self.unused) as u64
    }
}
