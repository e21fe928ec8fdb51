//! The start of a call.

use super::call::{Call, Purpose};
use crate::meter::device::Selection;
use crate::meter::process;
use crate::publish::sink;
use crate::spec::Waiting;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::{clock, thread};
use memtrace_core::context::path::{Holder, Source};
use memtrace_core::context::{self, Lineage, NewCall};
use memtrace_core::heap;
use memtrace_format::record::{Opening, Record};

/// What keeps a call open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Guard,
    Future,
    /// A span, which is seen to be a future's only if it is entered again.
    Span,
}

impl Call {
    /// Opens a guard's call inside this thread's current one, and makes it current.
    #[inline(never)]
    pub(super) fn open(&mut self, unmetered: &Unmetered) {
        let (site, name) = (self.site.id(), self.site.name(self.spec));
        if self.is_plain && context::open_plain(unmetered, site, name, &mut self.lineage) {
            self.start::<true>(unmetered, false);
        } else {
            self.open_in_general(unmetered, Form::Guard);
        }
    }

    /// Like [`open`](Self::open), at a future's first poll.
    pub(super) fn open_future(&mut self, unmetered: &Unmetered) {
        // That is later than it was made, perhaps in a call that is passed over.
        if context::is_muted(unmetered) {
            self.purpose = Purpose::Muted;
        }
        self.open_in_general(unmetered, Form::Future);
    }

    #[inline(never)]
    pub(super) fn open_in_general(&mut self, unmetered: &Unmetered, form: Form) {
        self.is_plain = false;
        if let Some(line) = self.spec.instrumented_at {
            self.displace_the_span_at(line, unmetered);
        }
        self.lineage = self.as_new(|new| {
            let new = NewCall { may_be_polled: form != Form::Guard, ..new };
            context::open(unmetered, new).unwrap_or_else(|| Lineage::without_a_stack(new))
        });
        self.retains =
            self.spec.retains && self.lineage.path.own_holder().is_some_and(Holder::set_retains);
        self.start::<false>(unmetered, form == Form::Future);
    }

    /// The clock starts last, so that none of this is billed to the call.
    #[inline(always)]
    fn start<const PLAIN: bool>(&mut self, unmetered: &Unmetered, is_async: bool) {
        context::refusal::note_new_call(unmetered);
        (self.is_open, self.is_async) = (true, is_async);
        (self.thread, self.was_panicking) = (thread::number(), std::thread::panicking());
        if PLAIN || self.is_measured() {
            let devices = (!PLAIN && !self.spec.fast).then(|| self.selection());
            self.meters.open(unmetered, devices);
        }
        if !PLAIN && self.is_followed() {
            self.announce();
        }
        self.start_ns = clock::now_ns();
    }

    fn selection(&self) -> Selection {
        let is_passed_over = self.purpose == Purpose::PassedOver;
        let waiting = if is_passed_over { Waiting::Never } else { self.spec.sync.as_allowed() };
        Selection { only: self.device, waiting }
    }

    #[inline(never)]
    fn announce(&self) {
        let rss = || if self.spec.fast { None } else { process::rss_bytes() };
        let Source { file, line } = self.source();
        let opening = Opening {
            file,
            line,
            self_type: self.lineage.path.own_holder().and_then(Holder::self_type),
            id: self.lineage.id,
            parent: self.lineage.parent,
            scope: self
                .name
                .clone()
                .map_or(self.spec.name.into(), |it| self.lineage.path.interned_name(it)),
            path: self.lineage.path.to_text(),
            thread: self.thread,
            start_ns: clock::now_ns(),
            is_async: self.is_async,
            process_heap_bytes: heap::process_bytes(),
            rss_bytes: self.meters.rss_at_entry().or_else(rss),
            devices: self.meters.devices_at_entry(),
        };
        sink::deliver(&self.followers, Record::Open(&opening));
    }
}
