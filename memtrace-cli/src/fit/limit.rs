//! The limit that a user gives, written as in a budget.

use std::str::FromStr;

const UNITS: [(&str, u64); 9] = [
    ("B", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
];

/// A size, or a share of the recorded limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Bytes(u64),
    Percent(f64),
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unit = text.trim_start_matches(|c: char| !c.is_alphabetic() && c != '%');
        let digits = text[..text.len() - unit.len()].trim();
        let number: f64 = (digits.parse().ok())
            .filter(|_| !digits.starts_with(['-', '+']))
            .ok_or("write a number, with no sign or separators, and a unit, as in 80GiB or 90%")?;
        let unit = unit.trim_end();
        if unit == "%" {
            let share = (number <= 100.0).then_some(Self::Percent(number));
            return share.ok_or_else(|| "a share is at most 100%: lower it, or give a size".into());
        }
        let Some(&(_, factor)) = UNITS.iter().find(|(name, _)| *name == unit) else {
            return Err(format!("end it with % or one of {}", UNITS.map(|it| it.0).join(", ")));
        };
        let bytes = (number * factor as f64).round();
        let size = (bytes < u64::MAX as f64).then_some(Self::Bytes(bytes as u64));
        size.ok_or_else(|| "it does not fit in 64 bits".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_shares_mean_what_they_do_in_a_budget() {
        for (text, limit) in [
            ("80 GiB", Limit::Bytes(80 << 30)),
            ("80GiB", Limit::Bytes(80 << 30)),
            (" 1.5 MB ", Limit::Bytes(1_500_000)),
            ("12.5 %", Limit::Percent(12.5)),
        ] {
            assert_eq!(text.parse(), Ok(limit));
        }
        for text in ["", "64", "MiB", "-1 MiB", "1,5 GiB", "1e3 B", "8 Mb", "101%", "99999999 TiB"]
        {
            assert!(text.parse::<Limit>().is_err(), "{text}");
        }
    }
}
