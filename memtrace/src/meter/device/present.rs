//! The devices as they stand, outside any scope. Nothing is waited for or reset.

use super::card::CardReading;
use super::gpu::Gpu;
use super::probe::{Probe, Reading};
use super::selection::Selection;
use crate::spec::Waiting;
use memtrace_format::holdings::Beside;
use memtrace_format::record::DeviceLevel;
use memtrace_format::report::VramSource;

/// What every device in use reads now.
pub(crate) fn read_all() -> Vec<(&'static str, Reading)> {
    read_each(CardReading::Always, |_| true)
}

/// What a thread of memtrace's own may read: CUDA's devices, and probes that allow sampling.
pub(crate) fn levels_in_background() -> Vec<DeviceLevel> {
    let readings = read_each(CardReading::UnlessSlow, |probe| probe.allows_sampling());
    readings.iter().map(|(name, reading)| reading.level_of(name)).collect()
}

fn read_each(card: CardReading, may_read: fn(&dyn Probe) -> bool) -> Vec<(&'static str, Reading)> {
    let mut readings = Vec::new();
    Selection { only: None, waiting: Waiting::Never }.visit(
        card,
        || (),
        |history, probe, _| {
            let reading = may_read(probe).then(|| history.read(probe)).flatten();
            readings.extend(reading.map(|reading| (history.name(), reading)));
        },
    );
    readings
}

/// The card's total, and what it holds beside a ledger's `level`, by the last reading of the card.
/// It makes no driver call and waits for none, so the listener's callback may ask.
pub(crate) fn last_known_beside(ordinal: usize, level: u64) -> (Option<u64>, Beside) {
    let Some(last) = Gpu::known().get(ordinal).and_then(Gpu::last_with_the_card) else {
        return (None, Beside::default());
    };
    let is_whole = last.source == VramSource::Process;
    let ours = if is_whole { last.reserved.unwrap_or(last.in_use) } else { level };
    let used = last.card_used.unwrap_or(0);
    let mut beside = Beside::default();
    beside.pool_cache_bytes = last.reserved.filter(|_| is_whole).map(|it| it.saturating_sub(level));
    beside.other_processes_bytes = last.card_share.map(|share| used.saturating_sub(share));
    let rest = last.card_share.unwrap_or(used).saturating_sub(ours);
    match last.card_share {
        Some(_) if is_whole => beside.context_bytes = Some(rest),
        _ => beside.other_bytes = Some(rest),
    }
    (last.total, beside)
}
