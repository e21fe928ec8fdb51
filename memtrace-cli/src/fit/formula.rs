//! A peak as a sum of terms in two fields.

use memtrace_format::units::Bytes;

/// The values of the two fields.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The field that is asked about.
    pub by: f64,
    /// The second field, or 0 if there is none.
    pub at: f64,
}

/// A measured peak.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub sizes: Sizes,
    pub bytes: f64,
}

/// A product of powers of the two fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub by: i32,
    pub at: i32,
}

impl Term {
    /// Weights, activations, masks and attention scores, whichever of the fields is the context.
    pub const ALL: [Self; 8] = [
        Self { by: 0, at: 0 },
        Self { by: 1, at: 0 },
        Self { by: 0, at: 1 },
        Self { by: 1, at: 1 },
        Self { by: 2, at: 0 },
        Self { by: 0, at: 2 },
        Self { by: 1, at: 2 },
        Self { by: 2, at: 1 },
    ];

    pub fn is_constant(self) -> bool {
        self == Self::ALL[0]
    }

    pub fn value(self, sizes: Sizes) -> f64 {
        sizes.by.powi(self.by) * sizes.at.powi(self.at)
    }
}

/// Terms, each with the bytes that it is multiplied by. None is negative, so the sum never falls.
#[derive(Clone, Debug)]
pub struct Formula(pub Vec<(Term, f64)>);

impl Formula {
    pub fn bytes(&self, sizes: Sizes) -> f64 {
        self.0.iter().map(|(term, bytes)| term.value(sizes) * bytes).sum()
    }

    /// Whether it depends on the field that is asked about.
    pub fn grows(&self) -> bool {
        self.0.iter().any(|(term, _)| term.by > 0)
    }

    /// The bytes that one more of that field adds.
    pub fn slope(&self, sizes: Sizes) -> f64 {
        self.bytes(Sizes { by: sizes.by + 1.0, ..sizes }) - self.bytes(sizes)
    }

    /// `1.20 GiB + 96.0 KiB × batch × context²`.
    pub fn in_words(&self, by: &str, at: &str) -> String {
        let factor = |name, power| match power {
            0 => String::new(),
            1 => format!(" × {name}"),
            _ => format!(" × {name}²"),
        };
        let terms = self.0.iter().map(|&(term, bytes)| {
            format!("{}{}{}", small_size(bytes), factor(by, term.by), factor(at, term.at))
        });
        terms.collect::<Vec<_>>().join(" + ")
    }
}

/// A size to three digits, even below one byte.
fn small_size(bytes: f64) -> String {
    if bytes >= 100.0 {
        return Bytes(bytes.round() as u64).to_string();
    }
    let decimals = (2.0 - bytes.log10().floor()).min(12.0) as usize;
    format!("{bytes:.decimals$} B")
}

/// The highest value from `start` up at which `fits` holds, given that it holds at `start`.
pub fn highest_that(start: f64, fits: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (start, (2.0 * start).max(1.0));
    while fits(high) {
        if high > u64::MAX as f64 {
            return f64::INFINITY;
        }
        (low, high) = (high, 2.0 * high);
    }
    for _ in 0..f64::MANTISSA_DIGITS * 2 {
        let middle = low.midpoint(high);
        if fits(middle) { low = middle } else { high = middle }
    }
    low
}
