//! The devices between a scope's entry and its exit.

use super::gpu;
use super::history::{self, History, Opened};
use super::probe::Reading;
use super::sampler::Sampling;
use super::selection::Selection;
use super::visit::CardReading;
use crate::model::report::DeviceReport;

/// The devices over one scope.
#[derive(Debug)]
pub(crate) struct DeviceWindow {
    selection: Selection,
    /// Tells what was first seen inside the scope from what was there before.
    readings_before: u64,
    opened: Vec<Opened>,
    _sampling: Vec<Sampling>,
}

impl DeviceWindow {
    pub(crate) fn open(selection: Selection) -> Self {
        let mut opened = Vec::new();
        selection.visit(
            CardReading::OnlyIfNeeded,
            || (),
            |history, probe, synced| opened.extend(history.open(probe, synced)),
        );
        if let Some(ordinal) = selection.only.filter(|_| opened.is_empty()) {
            gpu::check_ordinal(ordinal);
        }
        let sampled = opened.iter().filter(|opened| opened.needs_sampling);
        let sampling = sampled.map(|opened| Sampling::of(opened.history)).collect();
        // After the visit, so that a device whose reading failed there is not taken for a new one.
        Self { selection, readings_before: history::readings(), opened, _sampling: sampling }
    }

    /// Each device's name and what it read at entry.
    pub(crate) fn at_entry(&self) -> impl Iterator<Item = (&'static str, &Reading)> {
        self.opened.iter().map(|opened| (opened.history.name(), &opened.reading))
    }

    pub(crate) fn close(self, when_synced: impl FnOnce()) -> Vec<DeviceReport> {
        let entry =
            |history| self.opened.iter().find(|opened| std::ptr::eq(opened.history, history));
        let (mut reports, mut present) = (Vec::new(), Vec::new());
        self.selection.visit(CardReading::UnlessSlow, when_synced, |history, probe, synced| {
            present.push(history.name());
            reports.extend(history.close(probe, entry(history), self.readings_before, synced));
        });

        // Contexts that were destroyed inside the scope.
        if !self.opened.is_empty() || history::readings() > self.readings_before {
            History::for_each(|history| {
                if !present.contains(&history.name()) && self.selection.includes(history) {
                    reports.extend(history.close_unread(entry(history), self.readings_before));
                }
            });
        }
        reports
    }
}
