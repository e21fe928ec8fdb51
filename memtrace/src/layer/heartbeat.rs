//! The thread that gives a sink the process's memory, even while its scopes have nothing to report.

use std::io;
use std::sync::Weak;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::out_of_memory;
use crate::base::guard::Unmetered;
use crate::base::{fork, sys};
use crate::meter::present::Pulse;
use crate::meter::refusals::Evidence;
use crate::publish::sink::{self, Sink};

/// Short of a second, so that the last reading is no older than that even if a beat is late.
const INTERVAL: Duration = Duration::from_millis(900);
/// A quarter of the usual, since `ulimit -v` counts it.
const STACK_BYTES: usize = 512 << 10;

/// Beats until it is dropped. The drop waits for a beat that is under way, so hold no lock then
/// that the sink takes.
#[derive(Debug)]
pub(super) struct Heartbeat {
    /// The thread ends when the sender does.
    running: Option<(Sender<()>, JoinHandle<()>)>,
    fork_generation: u32,
}

impl Heartbeat {
    pub(super) fn start(thread_name: &str, sink: Weak<dyn Sink>) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            let (_unmetered, mut pulse) = (Unmetered::begin(), Pulse::default());
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                out_of_memory::weigh(Evidence::StillRunning);
                pulse.take(|record| sink::deliver(sink.upgrade().as_slice(), record));
            }
        };
        let builder = thread::Builder::new().name(thread_name.into()).stack_size(STACK_BYTES);
        let thread = sys::with_signals_blocked(|| builder.spawn(beat))?;
        Ok(Self { running: Some((stop, thread)), fork_generation: fork::generation() })
    }

    /// False in a child, since threads do not survive a fork.
    pub(super) fn is_beating(&self) -> bool {
        self.fork_generation == fork::generation()
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        let running = self.running.take();
        if !self.is_beating() {
            // The channel may be locked for good, and the handle names some other thread by now.
            return std::mem::forget(running);
        }
        let Some((stop, thread)) = running else { return };
        drop(stop);
        // The thread itself may have held the last reference to the sink.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}
