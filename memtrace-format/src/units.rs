//! Figures and names as people read them.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter, Write};

/// A size in binary units, to three digits: `27.4 MiB`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0 < 1024 {
            return f.pad(&format!("{} B", self.0));
        }
        let units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let (mut value, mut unit) = (self.0 as f64 / 1024.0, 0);
        while value >= 1023.5 {
            (value, unit) = (value / 1024.0, unit + 1);
        }
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        f.pad(&format!("{value:.decimals$} {}", units[unit]))
    }
}

/// A change in size, always with its sign: `+0 B`, `-1.50 GiB`.
#[derive(Clone, Copy, Debug)]
pub struct SignedBytes(pub i64);

impl Display for SignedBytes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { '-' } else { '+' };
        f.pad(&format!("{sign}{}", Bytes(self.0.unsigned_abs())))
    }
}

/// A size in GiB to two decimals, for lines that set sizes side by side.
#[derive(Clone, Copy, Debug)]
pub struct Gib(pub u64);

impl Gib {
    /// In one GiB.
    pub const BYTES: f64 = (1u64 << 30) as f64;
}

impl Display for Gib {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} GiB", self.0 as f64 / Self::BYTES)
    }
}

/// A duration: `212.4 ms`.
#[derive(Clone, Copy, Debug)]
pub struct Nanos(pub u64);

impl Display for Nanos {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let nanos = self.0 as f64;
        f.pad(&match self.0 {
            0..1_000 => format!("{} ns", self.0),
            1_000..999_950 => format!("{:.1} µs", nanos / 1e3),
            999_950..999_950_000 => format!("{:.1} ms", nanos / 1e6),
            999_950_000..120_000_000_000 => format!("{:.2} s", nanos / 1e9),
            120_000_000_000..7_200_000_000_000 => format!("{:.1} min", nanos / 60e9),
            _ => format!("{:.1} h", nanos / 3600e9),
        })
    }
}

/// Text from the program, with whatever would steer a terminal escaped.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            // Line and paragraph separators, and the marks that reorder the text around them.
            let steers = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if steers || character.is_control() {
                write!(f, "{}", character.escape_default())
            } else {
                f.write_char(character)
            }
        })
    }
}

/// A figure that may be only a lower bound: `≥1.20 GiB`.
pub fn at_least(figure: impl Display, exact: bool) -> String {
    format!("{}{figure}", if exact { "" } else { "≥" })
}

/// What stands before a figure that is an estimate.
pub fn about(is_estimated: bool) -> &'static str {
    if is_estimated { "≈" } else { "" }
}

/// `1 call`, `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `part` as a percentage of `total`, rounded to 0.01. There is no percentage of nothing.
pub fn percent(part: f64, total: u64) -> Option<f64> {
    // Adding 0.0 turns the -0.0 of a tiny fall into 0.0.
    (total > 0).then(|| (part * 10_000.0 / total as f64).round() / 100.0 + 0.0)
}

/// The characters of a name, with `*` for each number: `rayon-*` for `rayon-12`.
pub fn without_numbers(name: &str) -> impl Iterator<Item = char> {
    let mut was_digit = false;
    name.chars().filter_map(move |character| {
        let is_first = !std::mem::replace(&mut was_digit, character.is_ascii_digit());
        if was_digit { is_first.then_some('*') } else { Some(character) }
    })
}

/// `text`, or its first `max_bytes` and an ellipsis.
pub fn shortened(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(max_bytes)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_never_round_up_into_the_next_unit() {
        let cases = [
            (0, "0 B"),
            (1023, "1023 B"),
            (1024, "1.00 KiB"),
            (10_239, "10.0 KiB"),
            (102_399, "100 KiB"),
            ((1 << 20) - 1, "1.00 MiB"),
            (85_520_809_984, "79.6 GiB"),
            (u64::MAX, "16.0 EiB"),
        ];
        for (bytes, text) in cases {
            assert_eq!(Bytes(bytes).to_string(), text);
        }
        assert_eq!(SignedBytes(0).to_string(), "+0 B");
        assert_eq!(SignedBytes(i64::MIN).to_string(), "-8.00 EiB");
    }

    #[test]
    fn times_never_round_up_into_the_next_unit() {
        let cases = [(999, "999 ns"), (999_999, "1.0 ms"), (999_999_999, "1.00 s")];
        for (nanos, text) in cases {
            assert_eq!(Nanos(nanos).to_string(), text);
        }
    }

    #[test]
    fn a_percentage_is_never_nan_or_minus_zero() {
        assert_eq!(percent(0.0, 0), None);
        assert_eq!(format!("{:+.2}", percent(-1.0, 1 << 40).unwrap()), "+0.00");
        assert_eq!(percent(1.0, 3), Some(33.33));
    }

    #[test]
    fn control_characters_are_shown_as_text() {
        assert_eq!(Printable("a\n\x1b[31m\u{202e}é").to_string(), r"a\n\u{1b}[31m\u{202e}é");
    }

    #[test]
    fn text_is_shortened_between_characters() {
        assert_eq!(shortened("ééé", 3), "é…");
        assert_eq!(shortened("ééé", 6), "ééé");
    }
}
