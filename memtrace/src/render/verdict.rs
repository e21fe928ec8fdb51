//! A leak's verdict as text.

use std::fmt::{self, Display, Formatter};

use unicode_width::UnicodeWidthStr;

use super::words::{WIDTH, resource_name};
use crate::analysis::overview::Leak;
use crate::base::units::{Bytes, Printable};
use crate::model::resource::Resource;

const INDENT: &str = "     ";

impl Display for Leak {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let device = Printable(self.device.as_deref().unwrap_or_default());
        let resource = match self.resource {
            Resource::Heap | Resource::Rss => resource_name(self.resource),
            Resource::Vram => &format!("VRAM on {device}"),
            Resource::WholeCard => &format!("VRAM on {device} (whole card)"),
        };
        let limit = self.calls_left.map(|calls| match two_digits(calls) {
            0 | 1 => "limit reached with about the next call".to_owned(),
            calls => format!("limit reached in about {calls} calls"),
        });
        let (from, to) = (Bytes(self.from_bytes), Bytes(self.to_bytes));
        let end = if limit.is_some() { ";" } else { "" };
        // With `every` the floor is seen only at reports, so those are what can be counted.
        let (every, unit) = (self.every.max(1), if self.every > 1 { "reports" } else { "calls" });
        let (rose, of) = (self.rising_calls / every, self.calls / every);
        let clauses = [
            format!("LEAK {}:", Printable(&self.path)),
            format!("{resource} +{} a call,", Bytes(self.bytes_per_call)),
            format!("{rose} of {of} {unit} ({from} -> {to}){end}"),
        ];
        write_wrapped(f, clauses.into_iter().chain(limit))?;
        for owner in &self.still_live {
            let clauses = [
                format!("{INDENT}still live: {} allocated in", Bytes(owner.bytes)),
                Printable(&owner.path).to_string(),
                format!("({}:{})", Printable(&owner.file), owner.line),
            ];
            writeln!(f)?;
            write_wrapped(f, clauses)?;
        }
        Ok(())
    }
}

/// Joins clauses with spaces, starting a new line where the next would not fit.
fn write_wrapped(f: &mut Formatter<'_>, clauses: impl IntoIterator<Item = String>) -> fmt::Result {
    let mut column = 0;
    for clause in clauses {
        if column > 0 && column + 1 + clause.width() > WIDTH {
            write!(f, "\n{INDENT}")?;
            column = INDENT.len();
        } else if column > 0 {
            f.write_str(" ")?;
            column += 1;
        }
        f.write_str(&clause)?;
        column += clause.width();
    }
    Ok(())
}

/// Rounds an estimate down to two significant digits.
fn two_digits(count: u64) -> u64 {
    count - count % 10_u64.pow(count.max(10).ilog10() - 1)
}
