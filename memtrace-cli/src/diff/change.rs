//! Judges one figure's change.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use memtrace_format::units::at_least;
use memtrace_format::units::{Bytes, Nanos, SignedBytes};

/// One of the two runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    New,
}

impl Side {
    pub fn not_compared(self) -> &'static str {
        match self {
            Self::Base => "only in base: not compared",
            Self::New => "only in new: not compared",
        }
    }
}

/// A share that a figure may grow by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(f64);

impl FromStr for Percent {
    type Err = &'static str;

    /// The sign is required, because `0.1` could mean a tenth or a thousandth.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let number = number.filter(|number: &f64| number.is_finite() && number.is_sign_positive());
        number
            .map(Self)
            .ok_or("write a percentage that is not negative, with its sign: 10% or 2.5%")
    }
}

impl Display for Percent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

#[derive(Clone, Copy)]
pub struct Thresholds {
    pub memory: Percent,
    /// Without one, time is shown and not judged.
    pub time: Option<Percent>,
}

/// What a figure measures, which says how much it moves between runs of the same program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A scope's own heap: counted to the byte, but names and hash maps vary a little.
    OwnHeap,
    /// A scope's net heap, which varies as little and may be negative.
    NetHeap,
    /// The process's heap and a device's pool, which other threads move too.
    Shared,
    /// Bytes of which some are judged by a sample.
    Estimated,
    /// RSS and a whole card, which the system and other processes move.
    Sampled,
    Time,
}

impl Kind {
    /// Growth up to this never fails, whatever share it is.
    pub fn noise(self) -> i128 {
        match self {
            Self::OwnHeap | Self::NetHeap => 4 << 10,
            Self::Shared => 1 << 20,
            Self::Estimated => 4 << 20,
            Self::Sampled => 16 << 20,
            Self::Time => 100_000,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Value {
    pub amount: i128,
    /// Whether it is exact, and not a lower bound.
    pub exact: bool,
}

impl Value {
    pub fn exact(amount: impl Into<i128>) -> Self {
        Self { amount: amount.into(), exact: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    Within,
    /// Past the threshold, by too little to mean anything.
    Noise,
    Regressed,
    /// Past the threshold, but not without the files that are mapped.
    MappedFiles,
    /// A time, when no threshold for it was given, or memory that has only changed hands.
    NotJudged,
    OnlyIn(Side),
}

/// One figure in both runs.
pub struct Change {
    pub figure: String,
    pub kind: Kind,
    pub judgement: Judgement,
    values: [Option<Value>; 2],
}

impl Change {
    /// `None` if neither run has the figure. `values` are the base's and the new run's.
    pub fn new(
        figure: &str,
        kind: Kind,
        values: [Option<Value>; 2],
        limits: Thresholds,
    ) -> Option<Self> {
        let threshold = if kind == Kind::Time { limits.time } else { Some(limits.memory) };
        let judgement = match (values, threshold) {
            ([None, None], _) => return None,
            ([Some(_), None], _) => Judgement::OnlyIn(Side::Base),
            ([None, Some(_)], _) => Judgement::OnlyIn(Side::New),
            (_, None) => Judgement::NotJudged,
            ([Some(base), Some(new)], Some(allowed)) => {
                judge(base.amount, new.amount, kind, allowed)
            }
        };
        Some(Self { figure: figure.to_owned(), kind, judgement, values })
    }

    /// Lets growth pass that would without these bytes, which the kernel can take back.
    pub fn excuse_mapped_files(&mut self, bytes: u64, limits: Thresholds) {
        if let ([Some(base), Some(new)], Judgement::Regressed) = (self.values, self.judgement)
            && judge(base.amount, new.amount - i128::from(bytes), self.kind, limits.memory)
                != Judgement::Regressed
        {
            self.judgement = Judgement::MappedFiles;
        }
    }

    pub fn values(&self) -> [String; 2] {
        self.values.map(|value| match value {
            None => "-".to_owned(),
            Some(Value { amount, exact }) => match self.kind {
                Kind::Time => Nanos(amount as u64).to_string(),
                Kind::NetHeap => SignedBytes(amount as i64).to_string(),
                Kind::Estimated if amount < 0 => format!("≈{}", SignedBytes(amount as i64)),
                Kind::Estimated => format!("≈{}", Bytes(amount as u64)),
                _ => at_least(Bytes(amount as u64), exact),
            },
        })
    }

    /// As a share of the base, or in bytes where the base is not positive.
    pub fn difference(&self) -> String {
        let [Some(base), Some(new)] = self.values else { return String::new() };
        let difference = new.amount - base.amount;
        if difference == 0 {
            "same".to_owned()
        } else if base.amount > 0 && new.amount >= 0 {
            format!("{:+.1}%", difference as f64 * 100.0 / base.amount as f64)
        } else if self.kind == Kind::Time {
            format!("+{}", Nanos(difference as u64))
        } else {
            SignedBytes(difference.clamp(i64::MIN.into(), i64::MAX.into()) as i64).to_string()
        }
    }

    pub fn remark(&self) -> &'static str {
        match self.judgement {
            Judgement::Within | Judgement::NotJudged => "",
            Judgement::Noise => "within noise",
            Judgement::MappedFiles => "mapped files: no regression",
            Judgement::Regressed => "FAIL",
            Judgement::OnlyIn(side) => side.not_compared(),
        }
    }
}

pub fn judge(base: i128, new: i128, kind: Kind, allowed: Percent) -> Judgement {
    // A scope that frees less than it did has usually been handed less, which is no regression.
    let (base, new) = (base.max(0), new.max(0));
    let growth = new - base;
    if growth as f64 * 100.0 <= base as f64 * allowed.0 {
        Judgement::Within
    } else if growth <= kind.noise() {
        Judgement::Noise
    } else {
        Judgement::Regressed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: i128 = 1 << 20;

    #[test]
    fn growth_fails_only_past_both_the_threshold_and_the_noise() {
        let cases = [
            (100 * MIB, 110 * MIB, Kind::OwnHeap, Judgement::Within),
            (100 * MIB, 110 * MIB + 1, Kind::OwnHeap, Judgement::Regressed),
            (100 * MIB, MIB, Kind::OwnHeap, Judgement::Within),
            (0, 0, Kind::OwnHeap, Judgement::Within),
            (0, 4096, Kind::OwnHeap, Judgement::Noise),
            (0, 4097, Kind::OwnHeap, Judgement::Regressed),
            (42 * MIB, 47 * MIB, Kind::Sampled, Judgement::Noise),
            (-27 * MIB, -20 * MIB, Kind::NetHeap, Judgement::Within),
            (-27 * MIB, MIB, Kind::NetHeap, Judgement::Regressed),
        ];
        for (base, new, kind, judgement) in cases {
            assert_eq!(judge(base, new, kind, Percent(10.0)), judgement, "{base} to {new}");
        }
    }

    #[test]
    fn a_threshold_needs_its_percent_sign() {
        assert_eq!(" 2.5 % ".parse(), Ok(Percent(2.5)));
        assert_eq!("0%".parse(), Ok(Percent(0.0)));
        for text in ["10", "0.1", "-1%", "nan%", "inf%", "%", "2,5%"] {
            assert!(text.parse::<Percent>().is_err(), "{text}");
        }
    }
}
