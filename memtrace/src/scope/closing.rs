//! The end of a call, and its report.

use std::borrow::Cow;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::call::{Call, Purpose};
use crate::publish::{device_times, sink};
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::warning::warn_once;
use memtrace_core::base::{clock, rank};
use memtrace_core::context::path::Source;
use memtrace_core::context::{self, Figures, Tallies};
use memtrace_core::heap;
use memtrace_cuda::listener::Heard;
use memtrace_format::budget::Fault;
use memtrace_format::record::{Closing, Record};
use memtrace_format::report::{Outcome, Report};
use memtrace_format::units::Printable;

impl Call {
    /// Ends a guard's call, and publishes its report.
    #[inline(never)]
    pub(super) fn end(mut self: Box<Self>) {
        let Some(unmetered) = Unmetered::begin() else { return };
        match self.is_plain.then(|| context::close_plain(&unmetered, self.lineage.id)).flatten() {
            Some(tallies) => {
                // It borrows all its text and has no lists, so dropping it would only cost time.
                let report = &mut *ManuallyDrop::new(Report::default());
                self.meters.close_fast(self.start_ns, report);
                self.describe::<true>(Some(tallies), None, report);
                sink::publish(report, || self.site.events.emit_plain(report));
            }
            None => self.close_in_general(&unmetered, None, None),
        }
        self.recycle(&unmetered);
    }

    /// Like [`end`](Self::end), and moves the report to `keep` if that is wanted. Without an
    /// `outcome`, the call panicked if the thread has begun to since it opened.
    #[inline(never)]
    pub(super) fn end_with(
        mut self: Box<Self>,
        outcome: Option<Outcome>,
        keep: Option<&mut Option<Report>>,
    ) {
        if let Some(unmetered) = Unmetered::begin() {
            self.close_in_general(&unmetered, outcome, keep);
            self.recycle(&unmetered);
        }
    }

    #[inline(never)]
    pub(super) fn close_in_general(
        &mut self,
        unmetered: &Unmetered,
        outcome: Option<Outcome>,
        keep: Option<&mut Option<Report>>,
    ) {
        // Filled where it lies, since it is too large to move cheaply.
        let report = &mut Report::default();
        if self.is_measured() {
            self.meters.close(self.start_ns, report);
        }
        if let Some(left_ns) = self.left_ns.take() {
            report.elapsed_ns = left_ns.saturating_sub(self.start_ns);
        }
        let tallies = match self.suspended.take() {
            Some(suspended) => suspended.close(unmetered),
            None => context::close(unmetered, self.lineage.id),
        };
        self.describe::<false>(tallies, outcome, report);

        match self.purpose {
            Purpose::Report { emits, checks_budget } => {
                if self.spec.every > 1 {
                    report.calls = Some(self.spec.every);
                    self.site.windows.drain_into(self.window, report);
                }
                if emits {
                    self.publish(report);
                }
                if checks_budget {
                    self.check_budget(report);
                }
            }
            Purpose::PassedOver => self.site.windows.keep(self.window, report),
            Purpose::Muted | Purpose::FollowedOnly => {}
        }
        if self.is_followed() {
            let closing = Closing { id: report.id, at_ns: clock::now_ns() };
            sink::deliver(&self.followers, Record::Close(&closing));
            self.followers.clear();
        }
        (self.caller, self.meters.timer, self.lineage) = Default::default();
        if let Some(kept) = keep {
            *kept = Some(std::mem::take(report));
        }
    }

    /// Writes all but the process-wide figures into the report.
    #[inline(always)]
    fn describe<const PLAIN: bool>(
        &mut self,
        figures: Option<Figures>,
        outcome: Option<Outcome>,
        report: &mut Report,
    ) {
        self.is_open = false;
        let (lineage, spec) = (&self.lineage, self.spec);
        if PLAIN {
            (report.scope, report.path) = (spec.name.into(), lineage.path.holder().path().into());
            (report.file, report.line) = (spec.file.into(), spec.line);
        } else {
            let Source { file, line } = self.source();
            let name = self.name.take().map(|name| lineage.path.interned_name(name));
            (report.scope, report.path) =
                (name.unwrap_or(spec.name.into()), lineage.path.to_text());
            (report.file, report.line) = (Cow::Borrowed(file), line);
            (report.recursive, report.is_async) = (lineage.is_recursive, self.is_async);
            (report.fields, report.retains) = (std::mem::take(&mut self.fields), self.retains);
        }
        if let Some(holder) = lineage.path.own_holder() {
            report.self_type = holder.self_type().map(Cow::Borrowed);
            report.bare_path = holder.bare_path();
        }
        (report.id, report.parent) = (lineage.id, lineage.parent);
        report.refused = context::refusal::take_mark(lineage.id, lineage.parent);
        (report.thread, report.start_ns, report.rank) =
            (self.thread, self.start_ns, rank::in_job());
        let panicked = !self.was_panicking && std::thread::panicking();
        report.outcome = outcome.or(panicked.then_some(Outcome::Panicked));

        let Some(Figures { tallies: Tallies { heap, vram }, is_estimated }) = figures else {
            return;
        };
        if heap::is_installed() {
            report.heap_delta_bytes = Some(heap.net);
            report.heap_peak_delta_bytes = Some(heap.peak as u64);
            report.heap_allocs = Some(heap.allocs);
            if !PLAIN && is_estimated {
                report.mark_heap_estimated();
            }
            if let Some(holder) = lineage.path.own_holder() {
                report.heap_live_bytes = Some(holder.large_bytes());
            }
        }
        if Heard::hears_every_block() {
            report.vram_own_delta_bytes = Some(vram.net);
            report.vram_own_peak_bytes = Some(vram.peak as u64);
            report.vram_allocs = Some(vram.allocs);
        }
    }

    fn publish(&mut self, report: &Report) {
        let emit = || self.site.events.emit(self.spec, report);
        if !self.is_followed() && self.meters.timer.is_none() {
            return sink::publish(report, emit);
        }
        // A follower that got the report needs no closing, and each sink is owed any device time.
        let served = sink::publish_in_order(report, emit);
        self.followers.retain(|follower| !served.iter().any(|sink| Arc::ptr_eq(sink, follower)));
        if let Some(timer) = self.meters.timer.take() {
            device_times::defer(*timer, report, (&self.site.events, self.spec), &served);
        }
    }

    #[inline(never)]
    fn check_budget(&self, report: &Report) {
        for breach in self.spec.budget.breaches(report) {
            match breach.fault {
                Fault::Over(_) => self.site.events.emit_breach(report, &breach),
                Fault::Absent => warn_once!("{}: {breach}", Printable(&report.path)),
                // The option warns of what is known to be over.
                Fault::LowerBound(_) => {}
            }
        }
    }
}
