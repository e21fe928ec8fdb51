//! An answer for people.

use std::io::{self, Write};
use std::iter;

use memtrace::summary::Resource;
use memtrace_analysis::text::space_name;
use memtrace_format::units::{Bytes, Printable};

use super::answer::Answer;

use crate::output;

const INDENT: &str = "     ";
const TERMS_IN_A_LINE: usize = 3;

pub fn write(out: &mut dyn Write, answer: &Answer<'_>) -> io::Result<()> {
    let Answer { largest, scope, by, formula, settings, largest_recorded, .. } = answer;
    let heading = format!(
        "FITS {by}={largest}{}: {scope} peaks at ≈{} of {}",
        held(answer),
        Bytes(answer.peak_bytes),
        space_name(answer.space.resource, answer.space.device.as_deref())
    );
    writeln!(out, "{}", Printable(&heading))?;
    let phase = (answer.phase != *scope).then(|| format!("set by: {}", answer.phase));
    for line in phase.into_iter().chain(formula_lines(formula)).chain([
        format!(
            "fit: within {} ({:.2}% of their range) of {settings} peaks, up to {by}={largest_recorded}",
            Bytes(answer.worst_error_bytes),
            answer.worst_error_pct,
        ),
        limit(answer),
    ]) {
        writeln!(out, "{INDENT}{}", Printable(&line))?;
    }
    if !answer.owners.is_empty() {
        writeln!(out)?;
        owners(answer).lines().try_for_each(|line| writeln!(out, "{INDENT}{line}"))?;
    }
    answer.notes.iter().try_for_each(|note| writeln!(out, "note: {}", Printable(note)))
}

/// ` at context=1024`, for each field that is held.
pub fn held(answer: &Answer<'_>) -> String {
    answer
        .at
        .iter()
        .map(|(field, value)| format!(" at {field}={value}"))
        .collect::<Vec<_>>()
        .concat()
}

fn formula_lines(formula: &str) -> Vec<String> {
    let terms: Vec<_> = formula.split(" + ").collect();
    let starts = iter::once("formula:").chain(iter::repeat("         +"));
    let lines = starts.zip(terms.chunks(TERMS_IN_A_LINE));
    lines.map(|(start, terms)| format!("{start} {}", terms.join(" + "))).collect()
}

fn limit(answer: &Answer<'_>) -> String {
    let outside = if answer.space.device.is_some() { "outside the pool" } else { "beside it" };
    let parts = [
        (answer.room.outside, outside),
        (answer.room.reserve, "for fragmentation"),
        (answer.margin_bytes, "of margin"),
    ];
    let parts = parts.iter().filter(|(bytes, _)| *bytes > 0);
    let parts: Vec<_> = parts.map(|&(bytes, what)| format!("{} {what}", Bytes(bytes))).collect();
    let less = if parts.is_empty() { "" } else { ", less " };
    format!("limit: {}{less}{}", Bytes(answer.room.limit), parts.join(", "))
}

fn owners(answer: &Answer<'_>) -> String {
    let rows = answer.owners.iter().map(|owner| {
        vec![
            Printable(owner.path).to_string(),
            format!("≈{}", Bytes(owner.peak_bytes)),
            format!("+{}", Bytes(owner.growth_bytes)),
            Printable(&owner.formula).to_string(),
        ]
    });
    let peak = if answer.space.resource == Resource::Rss { "heap peak" } else { "peak" };
    let header = ["grows fastest", peak, "for 1 more", "formula"];
    output::columns(&header, rows, |column| (1..3).contains(&column))
}
