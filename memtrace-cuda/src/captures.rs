//! The graph captures that the listener has heard begin and not end.
//!
//! If there is no memory to note one in, its end is not known either, and scopes never wait again.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::gate::Gate;
use super::types::Handle;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::base::thread;

/// Shut once for each capture. Waiting for a context, from any thread, would ruin it.
pub(super) static GATE: Gate = Gate::new();
static CAPTURES: Lock<Vec<Capture>> = Lock::new(Vec::new());

thread_local! {
    /// The capture that the thread's present call is about. By the call's exit another thread may
    /// have begun another on a stream with the same handle.
    static IN_HAND: Cell<Option<u64>> = const { Cell::new(None) };
}

/// A stream, told from other threads' and contexts' streams with the same default handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    Legacy,
    PerThread { context: Handle, thread: usize },
    Created(Handle),
}

impl Stream {
    #[inline]
    pub(super) fn new(handle: Handle, context: Handle) -> Self {
        match handle {
            Handle::NULL | Handle::LEGACY_STREAM => Self::Legacy,
            Handle::PER_THREAD_STREAM => Self::PerThread { context, thread: thread::slot() },
            created => Self::Created(created),
        }
    }
}

struct Capture {
    number: u64,
    context: Handle,
    origin: Stream,
    /// The events that were recorded in it, and the streams that joined it by waiting for one.
    events: Vec<Handle>,
    joined: Vec<Stream>,
}

impl Capture {
    fn has(&self, stream: Stream) -> bool {
        self.origin == stream || self.joined.contains(&stream)
    }
}

fn with_captures<T>(work: impl FnOnce(&mut Vec<Capture>) -> T) -> T {
    let _unmetered = Unmetered::begin();
    work(&mut CAPTURES.lock())
}

fn push<T>(list: &mut Vec<T>, item: T) {
    if list.try_reserve(1).is_ok() {
        list.push(item);
    }
}

/// At the entry of a call that begins a capture. It returns when no scope is about to ruin it.
pub(super) fn begin(origin: Stream, context: Handle) {
    static BEGUN: AtomicU64 = AtomicU64::new(0);
    GATE.shut();
    let number = BEGUN.fetch_add(1, Relaxed);
    let capture = Capture { number, context, origin, events: Vec::new(), joined: Vec::new() };
    with_captures(|captures| push(captures, capture));
    IN_HAND.set(Some(number));
}

/// At the entry of a call that may end the capture that began on `origin`.
pub(super) fn take_in_hand(origin: Stream) {
    let find = |captures: &mut Vec<Capture>| {
        captures.iter().find(|capture| capture.origin == origin).map(|capture| capture.number)
    };
    IN_HAND.set(if GATE.is_shut() { with_captures(find) } else { None });
}

/// At the exit of either call, if the capture is over or never began.
pub(super) fn end_the_one_in_hand() {
    if let Some(number) = IN_HAND.take() {
        end(|capture| capture.number == number);
    }
}

pub(super) fn end_with(context: Handle) {
    end(|capture| capture.context == context);
}

/// For when no capture's end will be heard any more.
pub(super) fn forget_all() {
    end(|_| true);
}

fn end(is_over: impl Fn(&Capture) -> bool) {
    with_captures(|captures| {
        captures.extract_if(.., |capture| is_over(capture)).for_each(|_| GATE.reopen());
    });
}

#[inline]
pub(super) fn is_capturing(stream: Stream) -> bool {
    GATE.is_shut() && with_captures(|captures| captures.iter().any(|capture| capture.has(stream)))
}

pub(super) fn event_recorded(event: Handle, stream: Stream) {
    while_capturing(|capture| {
        capture.events.retain(|&earlier| earlier != event);
        if capture.has(stream) {
            push(&mut capture.events, event);
        }
    });
}

pub(super) fn event_awaited(event: Handle, stream: Stream) {
    while_capturing(|capture| {
        if !capture.has(stream) && capture.events.contains(&event) {
            push(&mut capture.joined, stream);
        }
    });
}

fn while_capturing(update: impl FnMut(&mut Capture)) {
    if GATE.is_shut() {
        with_captures(|captures| captures.iter_mut().for_each(update));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_joins_a_capture_by_waiting_for_an_event_that_was_recorded_in_it() {
        let [origin, joiner, bystander] = [10, 11, 12].map(|it| Stream::Created(Handle(it)));
        let (fork, reused) = (Handle(20), Handle(21));
        begin(origin, Handle(1));
        event_recorded(fork, origin);
        event_recorded(reused, origin);
        event_recorded(reused, bystander);
        event_awaited(fork, joiner);
        event_awaited(reused, bystander);
        assert_eq!([origin, joiner, bystander].map(is_capturing), [true, true, false]);

        take_in_hand(origin);
        end_the_one_in_hand();
        assert_eq!([origin, joiner].map(is_capturing), [false; 2]);
    }
}
