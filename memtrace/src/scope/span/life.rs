//! The one call of a span that may be a future's: from its first entry to its last exit.

use crate::scope::call::Call;
use crate::scope::entry::Entry;
use crate::scope::opening::Form;
use memtrace_core::base::clock;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::context::{Enclosing, Joined};
use memtrace_format::fields::Fields;

#[derive(Debug, Default)]
pub(super) enum Life {
    #[default]
    Unopened,
    Open(Open),
    Over,
}

#[derive(Debug)]
pub(super) struct Open {
    call: Box<Call>,
    /// For a thread that enters the span while another has its turn.
    enclosing: Option<Enclosing>,
    has_a_turn: bool,
}

impl Life {
    /// Opens the call, and gives this thread the turn.
    pub(super) fn open(&mut self, Entry { mut call, unmetered, .. }: Entry) {
        call.open_in_general(&unmetered, Form::Span);
        *self = Self::Open(Open { call, enclosing: Enclosing::here(&unmetered), has_a_turn: true });
    }

    pub(super) fn end_the_turn(&mut self, unmetered: &Unmetered) {
        let Self::Open(Open { call, has_a_turn, .. }) = self else { return };
        // A call that reads the devices does so as it closes, and its time must cover that wait.
        call.left_ns = call.spec.fast.then(clock::now_ns);
        call.suspend(unmetered);
        *has_a_turn = false;
    }

    pub(super) fn set_fields(&mut self, fields: &Fields) {
        if let Self::Open(open) = self {
            open.call.fields.clone_from(fields);
        }
    }

    /// Gives up the call, if there is one, to be closed.
    pub(super) fn end(&mut self) -> Option<Box<Call>> {
        match std::mem::replace(self, Self::Over) {
            Self::Open(open) => Some(open.call),
            Self::Unopened | Self::Over => None,
        }
    }
}

impl Open {
    /// Gives this thread the turn, or if that is taken, has it count toward the call as a worker does.
    pub(super) fn resume_or_join(&mut self, unmetered: &Unmetered) -> Option<Joined> {
        if let Some(enclosing) = self.enclosing.as_ref().filter(|_| self.has_a_turn) {
            return Some(enclosing.join(unmetered));
        }
        self.call.resume(unmetered);
        (self.call.is_async, self.has_a_turn) = (true, true);
        None
    }
}
