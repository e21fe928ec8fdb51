//! The `budget(...)` option: limits written with their units, checked at compile time.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Error, LitStr, Result};

use crate::syntax::{comma_separated, value};

const BYTES: &[(&str, u64)] = &[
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

const NANOSECONDS: &[(&str, u64)] = &[
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("min", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// One `figure = "amount"`.
pub(crate) struct Limit {
    pub(crate) figure: Ident,
    amount: Amount,
}

#[derive(Debug, PartialEq)]
enum Amount {
    Bytes(u64),
    Percent(f64),
    Nanoseconds(u64),
}

impl Limit {
    /// The call that sets this limit on a `Budget`.
    pub(crate) fn builder_call(&self) -> TokenStream {
        // The user's span would make the call look like their own code to lints.
        let method = format_ident!("{}", self.figure.to_string());
        match self.amount {
            Amount::Bytes(bytes) => quote!(.#method(#bytes)),
            Amount::Percent(percent) => {
                let method = format_ident!("{method}_pct");
                quote!(.#method(#percent))
            }
            Amount::Nanoseconds(time) => {
                quote!(.#method(::core::time::Duration::from_nanos(#time)))
            }
        }
    }
}

/// Parses what is between the parentheses.
pub(crate) fn parse(input: ParseStream) -> Result<Vec<Limit>> {
    const FIGURES: &str = "a budget limits `heap`, `vram`, `vram_own`, `rss`, `rss_peak` or `time`";
    let mut limits = Vec::<Limit>::new();
    comma_separated(input, |input| {
        let figure = Ident::parse_any(input).map_err(|error| Error::new(error.span(), FIGURES))?;
        let (read, example): (fn(&str) -> _, _) = match figure.to_string().as_str() {
            "heap" => (heap, "64 MiB"),
            "vram" | "rss" | "rss_peak" => (size_or_share, "2 GiB"),
            "vram_own" => (vram_own, "2 GiB"),
            "time" => (time, "50 ms"),
            _ => return Err(Error::new(figure.span(), format!("unknown `{figure}`; {FIGURES}"))),
        };
        if limits.iter().any(|limit| limit.figure == figure) {
            let message = format!("`{figure}` is limited twice; remove one");
            return Err(Error::new(figure.span(), message));
        }
        let usage = format!("a limit is a string with a unit: `{figure} = \"{example}\"`");
        let text: LitStr = value(input, &figure, &usage)?;
        let amount = read(&text.value()).map_err(|problem| {
            Error::new(text.span(), format!("{problem}, as in `{figure} = \"{example}\"`"))
        })?;
        limits.push(Limit { figure, amount });
        Ok(())
    })?;
    Ok(limits)
}

type Reading<T> = std::result::Result<T, String>;

fn heap(text: &str) -> Reading<Amount> {
    match size_or_share(text)? {
        Amount::Percent(_) => Err("the heap has no total to take a share of; give a size".into()),
        size => Ok(size),
    }
}

fn vram_own(text: &str) -> Reading<Amount> {
    match size_or_share(text)? {
        Amount::Percent(_) => {
            Err("a scope's own VRAM may be on several devices; give a size".into())
        }
        size => Ok(size),
    }
}

fn size_or_share(text: &str) -> Reading<Amount> {
    match number_and_unit(text)? {
        (percent, "%") if percent <= 100.0 => Ok(Amount::Percent(percent)),
        (_, "%") => Err("a share is at most 100%; lower it or give a size".into()),
        (number, unit) => scale(number, unit, BYTES).map(Amount::Bytes),
    }
}

fn time(text: &str) -> Reading<Amount> {
    let (number, unit) = number_and_unit(text)?;
    scale(number, unit, NANOSECONDS).map(Amount::Nanoseconds)
}

fn number_and_unit(text: &str) -> Reading<(f64, &str)> {
    let unit = text.trim_start_matches(|c: char| !c.is_alphabetic() && c != '%');
    let digits = text[..text.len() - unit.len()].trim();
    match digits.parse() {
        Ok(number) if !digits.starts_with(['-', '+']) => Ok((number, unit.trim_end())),
        _ => Err("write a number, with no sign or separators, and then a unit".into()),
    }
}

fn scale(number: f64, unit: &str, units: &[(&str, u64)]) -> Reading<u64> {
    let Some(&(_, factor)) = units.iter().find(|(name, _)| *name == unit) else {
        let names: Vec<_> = units.iter().map(|(name, _)| *name).collect();
        let problem =
            if unit.is_empty() { "no unit".into() } else { format!("unknown unit `{unit}`") };
        return Err(format!("{problem}; use one of {}", names.join(", ")));
    };
    let scaled = (number * factor as f64).round();
    if scaled >= u64::MAX as f64 {
        return Err("this limit does not fit in 64 bits; give a smaller one".into());
    }
    Ok(scaled as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_and_decimal_sizes_have_their_true_meanings() {
        for (text, bytes) in [
            ("0 B", 0),
            ("1 KiB", 1024),
            ("1 kB", 1000),
            ("64MiB", 67_108_864),
            ("64 MB", 64_000_000),
            (" 1.5 GiB ", 1_610_612_736),
            ("0.1 GB", 100_000_000),
            ("2 TiB", 2_199_023_255_552),
            ("2 TB", 2_000_000_000_000),
        ] {
            assert_eq!(heap(text), Ok(Amount::Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn times_run_from_nanoseconds_to_hours() {
        for (text, nanoseconds) in [
            ("7 ns", 7),
            ("7 us", 7_000),
            ("7 µs", 7_000),
            ("0.29 ms", 290_000),
            ("1.5s", 1_500_000_000),
            ("2 min", 120_000_000_000),
            ("1 h", 3_600_000_000_000),
        ] {
            assert_eq!(time(text), Ok(Amount::Nanoseconds(nanoseconds)), "{text}");
        }
    }

    #[test]
    fn a_share_is_at_most_the_whole() {
        assert_eq!(size_or_share("12.5 %"), Ok(Amount::Percent(12.5)));
        assert_eq!(size_or_share("100%"), Ok(Amount::Percent(100.0)));
        assert!(size_or_share("100.1%").is_err());
    }

    #[test]
    fn a_scopes_own_vram_is_limited_by_size_alone() {
        assert_eq!(vram_own("1 KiB"), Ok(Amount::Bytes(1024)));
        assert!(vram_own("10%").is_err());
    }

    #[test]
    fn a_doubtful_amount_is_refused_rather_than_guessed() {
        let sizes = ["", "64", "MiB", "-1 MiB", "1,5 GiB", "1e3 B", "inf B", "8 Mb", "1 G", "5 ms"];
        for text in sizes.into_iter().chain(["1 GiB 2 MiB", "99999999 TiB"]) {
            assert!(size_or_share(text).is_err(), "{text}");
        }
        for text in ["5", "5 m", "5 MiB", "5%", "1 min 30 s"] {
            assert!(time(text).is_err(), "{text}");
        }
    }
}
