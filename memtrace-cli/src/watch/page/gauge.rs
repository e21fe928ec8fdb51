//! A space's level against its limit.

use crate::run::Memory;
use memtrace_format::units::Bytes;
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;

/// The level now, then up to the peak, to what is reserved, and to the limit: `■■■■□□--··`.
pub fn bar(memory: &Memory, width: usize) -> Line<'static> {
    let Some(peak) = fraction(memory, memory.peak_bytes) else { return Line::default() };
    let now = fraction_now(memory).unwrap_or(0.0);
    let cells = |fraction: f64| ((fraction * width as f64).round() as usize).min(width);
    let (filled, reached) = (cells(now), cells(peak.max(now)));
    let reserved = memory.last_reserved_bytes.and_then(|it| fraction(memory, it)).unwrap_or(0.0);
    let taken = cells(reserved).max(reached);
    Line::from(vec![
        "■".repeat(filled).fg(color(now)),
        "□".repeat(reached - filled).fg(color(peak)),
        "-".repeat(taken - reached).fg(color(reserved)),
        "·".repeat(width - taken).dim(),
    ])
}

pub fn level(memory: &Memory) -> Line<'static> {
    let level = memory.last_bytes.map_or_else(|| "-".to_owned(), |bytes| Bytes(bytes).to_string());
    Line::from(level.bold()).right_aligned()
}

pub fn share(memory: &Memory) -> Line<'static> {
    let share = fraction_now(memory).map(|now| format!("{:.1}%", now * 100.0).fg(color(now)));
    Line::from(share.unwrap_or_default()).right_aligned()
}

fn fraction_now(memory: &Memory) -> Option<f64> {
    fraction(memory, memory.last_bytes?)
}

fn fraction(memory: &Memory, bytes: u64) -> Option<f64> {
    memory.limit_bytes.map(|limit| bytes as f64 / limit as f64)
}

fn color(fraction: f64) -> Color {
    match fraction {
        ..0.75 => Color::Green,
        ..0.9 => Color::Yellow,
        _ => Color::Red,
    }
}
