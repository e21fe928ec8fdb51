//! The devices between a scope's entry and its exit.

use super::card::CardReading;
use super::gpu::{self, Gpu};
use super::history::{self, History, Opened};
use super::process_figures::ProcessWindows;
use super::sampler::Sampling;
use super::selection::Selection;
use super::timing::{DeviceTimer, Mark};
use memtrace_format::record::DeviceLevel;
use memtrace_format::report::DeviceReport;

/// The devices over one scope.
#[derive(Debug)]
pub(crate) struct DeviceWindow {
    selection: Selection,
    /// Tells what was first seen inside the scope from what was there before.
    readings_before: u64,
    opened: Vec<Opened>,
    ledgers: ProcessWindows,
    mark: Option<Mark>,
    _sampling: Vec<Sampling>,
}

impl DeviceWindow {
    pub(crate) fn open(selection: Selection) -> Self {
        let mut opened = Vec::new();
        let mark = selection.visit(
            CardReading::OnlyIfNeeded,
            || (),
            |history, probe, waited_for| opened.extend(history.open(probe, waited_for)),
        );
        if let Some(ordinal) = selection.only.filter(|_| opened.is_empty()) {
            gpu::check_ordinal(ordinal);
        }
        let sampled = opened.iter().filter(|opened| opened.needs_sampling);
        let sampling = sampled.map(|opened| Sampling::of(opened.history)).collect();
        // After the visit, so that a device whose reading failed there is not taken for a new one.
        let readings_before = history::readings();
        let ledgers = ProcessWindows::open();
        Self { selection, readings_before, opened, ledgers, mark, _sampling: sampling }
    }

    /// What each device had in use at entry.
    pub(crate) fn at_entry(&self) -> impl Iterator<Item = DeviceLevel> {
        self.opened.iter().map(|opened| opened.reading.level_of(opened.history.name()))
    }

    /// Each device's report and, if waiting was deferred, the timer of the thread's.
    pub(crate) fn close(
        self,
        when_synced: impl FnOnce(),
    ) -> (Vec<DeviceReport>, Option<DeviceTimer>) {
        let Self { selection, readings_before, opened, ledgers, mark: start, _sampling } = self;
        let entry = |history| opened.iter().find(|opened| std::ptr::eq(opened.history, history));
        let (mut reports, mut present, mut heard) = (Vec::new(), Vec::new(), Vec::new());
        let when_synced = || {
            when_synced();
            heard = ledgers.close();
        };
        let end =
            selection.visit(CardReading::UnlessSlow, when_synced, |history, probe, waited_for| {
                present.push(history.name());
                reports.extend(history.close(probe, entry(history), readings_before, waited_for));
            });

        for figures in &heard {
            let Some(history) = figures.gpu().map(|gpu| gpu.history) else { continue };
            if let Some(report) = reports.iter_mut().find(|it| it.device == history.name()) {
                figures.complete(report);
            } else if !present.contains(&history.name())
                && selection.includes(history)
                && let Some(report) = figures.of_an_idle_device()
            {
                present.push(history.name());
                reports.push(report);
            }
        }
        // Contexts that were destroyed inside the scope.
        if !opened.is_empty() || history::readings() > readings_before {
            History::for_each(|history| {
                if !present.contains(&history.name()) && selection.includes(history) {
                    reports.extend(history.close_unread(entry(history), readings_before));
                }
            });
        }
        for gpu in Gpu::known().iter().filter(|gpu| gpu.is_integrated) {
            let its = reports.iter_mut().filter(|report| report.device == gpu.history.name());
            its.for_each(|report| report.integrated = true);
        }
        let timer = start.zip(end).map(|(start, end)| start.until(end));
        if let Some(timer) = &timer {
            let its = reports.iter_mut().filter(|report| report.device == timer.device());
            its.for_each(|report| report.memtrace_waited_for = Some(timer.reach()));
        }
        (reports, timer)
    }
}
