//! The chosen spans that a thread is in.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::life::Life;
use crate::scope::call::{Call, Purpose};
use crate::spec::Spec;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::context::Joined;
use memtrace_format::fields::Fields;

/// A thread that has died never comes for its own.
const MAX_LEFT_ELSEWHERE: usize = 64;

/// The spans that were exited on another thread than entered them, as happens to a guard that is
/// held across an `.await`.
static LEFT_ELSEWHERE: Lock<Vec<Key>> = Lock::new(Vec::new());
static ANY_WAS_LEFT_ELSEWHERE: AtomicBool = AtomicBool::new(false);

/// A span, as one layer sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) layer: usize,
    pub(crate) span: u64,
}

/// What an entry keeps until its exit.
pub(super) enum Hold {
    /// A call of its own.
    Call(Box<Call>),
    /// The span's one call, which is at home on this thread meanwhile.
    Turn(Arc<Lock<Life>>),
    /// A part in that call, while another entry has the turn.
    Guest {
        _joined: Joined,
    },
    Nothing,
}

struct Entered {
    key: Key,
    spec: &'static Spec,
    hold: Hold,
}

/// The oldest first.
struct Entries(RefCell<Vec<Entered>>);

impl Drop for Entries {
    fn drop(&mut self) {
        let _unmetered = Unmetered::begin();
        self.0.take();
    }
}

thread_local! {
    static ENTRIES: Entries = const { Entries(RefCell::new(Vec::new())) };
    /// The file and line of the latest `#[instrument]` that was seen to share its function with
    /// `#[track_resources]`.
    static BESIDE_AN_ATTRIBUTE: Cell<Option<(&'static str, u32)>> = const { Cell::new(None) };
}

fn with_entries<T>(work: impl FnOnce(&mut Vec<Entered>) -> Option<T>) -> Option<T> {
    ENTRIES.try_with(|entries| work(&mut *entries.0.try_borrow_mut().ok()?)).ok()?
}

/// False late in the thread's exit.
pub(super) fn make_room(_: &Unmetered) -> bool {
    with_entries(|entries| entries.try_reserve(1).ok()).is_some()
}

pub(super) fn push(key: Key, spec: &'static Spec, hold: Hold) {
    with_entries(|entries| {
        entries.push(Entered { key, spec, hold });
        Some(())
    });
}

/// Ends the thread's latest entry of a span, wherever it stands. False if there is none.
pub(crate) fn exit(key: Key) -> bool {
    // An entry that a subscriber made on memtrace's behalf was not noted either.
    if Unmetered::begin().is_none() {
        return true;
    }
    let hold = with_entries(|entries| {
        let latest = entries.iter().rposition(|entered| entered.key == key)?;
        Some(entries.remove(latest).hold)
    });
    match hold {
        None => return false,
        Some(Hold::Call(call)) => call.end(),
        Some(Hold::Turn(life)) => {
            Unmetered::begin().inspect(move |unmetered| life.lock().end_the_turn(unmetered));
        }
        Some(Hold::Guest { .. } | Hold::Nothing) => {}
    }
    true
}

/// Has the thread that entered a span end that entry, when it next enters any.
#[cold]
pub(crate) fn note_exit_elsewhere(_: &Unmetered, key: Key) {
    let mut left = LEFT_ELSEWHERE.lock();
    if left.len() == MAX_LEFT_ELSEWHERE {
        left.remove(0);
    }
    left.push(key);
    ANY_WAS_LEFT_ELSEWHERE.store(true, Relaxed);
}

#[inline]
pub(super) fn end_those_left_elsewhere() {
    #[cold]
    fn take_one() -> Option<Key> {
        let _unmetered = Unmetered::begin()?;
        let mut left = LEFT_ELSEWHERE.lock();
        let at = with_entries(|entries| {
            left.iter().position(|&key| entries.iter().any(|entered| entered.key == key))
        })?;
        ANY_WAS_LEFT_ELSEWHERE.store(left.len() > 1, Relaxed);
        Some(left.remove(at))
    }
    while ANY_WAS_LEFT_ELSEWHERE.load(Relaxed)
        && let Some(key) = take_one()
    {
        exit(key);
    }
}

/// Gives new fields to the calls of a span that are open on this thread.
pub(super) fn set_fields(key: Key, fields: &Fields) {
    with_entries(|entries| {
        for entered in entries.iter_mut().filter(|entered| entered.key == key) {
            if let Hold::Call(call) = &mut entered.hold {
                call.fields.clone_from(fields);
            }
        }
        Some(())
    });
}

/// Whether the span is of an `#[instrument]` that is expanded inside our attribute's scope.
pub(super) fn has_an_attribute(spec: &Spec) -> bool {
    BESIDE_AN_ATTRIBUTE.get() == Some((spec.file, spec.line))
}

impl Call {
    /// Makes this call the only one of a function that also has `#[instrument]`, on `line`. Its span
    /// is either about to be made, or has just been entered.
    #[cold]
    pub(in crate::scope) fn displace_the_span_at(&self, line: u32, unmetered: &Unmetered) {
        BESIDE_AN_ATTRIBUTE.set(Some((self.spec.file, line)));
        let hold = with_entries(|entries| {
            let latest = entries.last_mut().filter(|latest| has_an_attribute(latest.spec))?;
            Some(std::mem::replace(&mut latest.hold, Hold::Nothing))
        });
        let call = match hold {
            Some(Hold::Call(call)) => Some(call),
            Some(Hold::Turn(shared)) => shared.lock().end(),
            _ => None,
        };
        if let Some(mut call) = call {
            if let Purpose::Report { emits, .. } = &mut call.purpose {
                *emits = false;
            }
            call.close_in_general(unmetered, None, None);
            call.recycle(unmetered);
        }
    }
}
