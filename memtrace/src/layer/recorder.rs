//! Writes a recording that outlives the process.

mod essentials;
mod file;
mod line;
mod name;
mod recording;
mod retry;
mod stream;
mod trimmed;

use std::fmt::Display;
use std::io::ErrorKind;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use self::recording::Recording;
use super::heartbeat::Heartbeat;
use super::out_of_memory;
use crate::base::guard::Unmetered;
use crate::base::sync::Lock;
use crate::base::warning::Warning;
use crate::base::{clock, fork, rank, sys};
use crate::meter::present::Present;
use crate::meter::{call_stacks, system};
use crate::model::record::{FORMAT, Header, Record};
use crate::publish::followers::Seat;
use crate::publish::sink::{self, Sink};
use crate::publish::{device_times, silenced};

const DEFAULT_MAX_BYTES: u64 = 256 << 20;

/// Records scopes to a JSON Lines file, for `memtrace report` and its kin. Clones share the file.
///
/// Each opening and closing is with the kernel before the program goes on, so after `SIGKILL`, an
/// abort or `process::exit` the file has every scope that finished and those that were open. It
/// hears of those whatever the log level.
///
/// The file is created at the first scope. One that exists is never overwritten: `run.jsonl`
/// becomes `run.rank0.4711.jsonl`, with the rank and process id. While it cannot be written, as
/// on a full disk, the program goes on: there is one warning, and recording resumes when it can.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("run.jsonl");
/// let recorder = memtrace::layer::Recorder::new(&path).with_max_bytes(64 << 20);
/// tracing_subscriber::registry().with(recorder.clone()).init();
///
/// memtrace::resource_scope!("step", {});
/// recorder.finish();
/// assert_eq!(std::fs::read_to_string(&path)?.matches(r#""path":"step""#).count(), 2);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Recorder {
    shared: Arc<Shared>,
    seat: Seat,
}

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    max_bytes: AtomicU64,
    /// The fork generation that made the recorder.
    made_in: u32,
    output: Lock<Output>,
    failure: Warning,
    heartbeat: Lock<Option<Heartbeat>>,
    this: Weak<Shared>,
}

#[derive(Debug, Default)]
enum Output {
    #[default]
    Unopened,
    Open {
        recording: Box<Recording>,
        generation: u32,
        is_finished: bool,
    },
    Abandoned,
}

impl Recorder {
    /// A recorder that will write to `path`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        out_of_memory::record();
        call_stacks::start();
        let shared = Arc::new_cyclic(|this| Shared {
            // The program may change directory before its first scope.
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            max_bytes: AtomicU64::new(DEFAULT_MAX_BYTES),
            made_in: fork::generation(),
            output: Lock::default(),
            failure: Warning::new(),
            heartbeat: Lock::default(),
            this: this.clone(),
        });
        Self { shared, seat: Seat::new() }
    }

    /// Caps the file, by default at 256 MiB. At the cap it keeps the scopes that are open, the
    /// newer half of the records, and a checkpoint with the figures and verdicts of the whole run.
    #[must_use]
    pub fn with_max_bytes(self, bytes: u64) -> Self {
        self.shared.max_bytes.store(bytes, Ordering::Relaxed);
        self
    }

    /// Notes that the program ended in order, and what is still live. Dropping the last clone does
    /// the same, but a global subscriber is never dropped.
    pub fn finish(&self) {
        let _unmetered = Unmetered::begin();
        self.shared.finish(None);
    }

    /// Like [`finish`](Self::finish), with the very figures that a summary is given.
    pub(crate) fn finish_at(&self, present: &Present) {
        self.shared.finish(Some(present));
    }

    /// Leaves no file behind, for a recorder that never got into a subscriber.
    pub(crate) fn abandon(&self) {
        *self.shared.output.lock() = Output::Abandoned;
    }
}

impl Shared {
    /// Adds a record to this process's recording, and gives the warning if that is the first to fail.
    fn write(&self, record: Record<'_>) -> Option<String> {
        let mut output = self.output.lock();
        if let Output::Open { generation, .. } = *output
            && generation != fork::generation()
        {
            // The parent's. The child may have reused its descriptor, so it is not closed either.
            mem::forget(mem::take(&mut *output));
        }
        self.begin(&mut output);
        let Output::Open { recording, is_finished, .. } = &mut *output else { return None };
        *is_finished = false;
        let error = recording.add(record).err()?;
        // The warning is still to be had once there is the memory to word it.
        sys::has_spare_memory().then_some(())?;
        let cause: &dyn Display = match error.kind() {
            ErrorKind::BrokenPipe => &"it has no reader",
            ErrorKind::WouldBlock => &"its reader has stalled",
            _ => &error,
        };
        self.failure.text(format_args!(
            "cannot record to {}: {cause}; the program goes on, and recording resumes when it can",
            self.path.display()
        ))
    }

    fn begin(&self, output: &mut Output) {
        if matches!(output, Output::Unopened) {
            let header = Header {
                format: FORMAT,
                pid: std::process::id(),
                rank: rank::rank(),
                host: system::host_name(),
                start_unix_ms: clock::origin_unix_ms(),
                memory_limit_bytes: system::memory_limit(),
            };
            let max_bytes = self.max_bytes.load(Ordering::Relaxed);
            let recording = Box::new(Recording::new(&self.path, &header, max_bytes));
            *output =
                Output::Open { recording, generation: fork::generation(), is_finished: false };
        }
    }

    /// Starts the heartbeat, unless this process has one.
    fn keep_beating(&self) -> Option<String> {
        static NO_THREAD: Warning = Warning::new();

        let mut heartbeat = self.heartbeat.lock();
        if heartbeat.as_ref().is_some_and(Heartbeat::is_beating) {
            return None;
        }
        let started = Heartbeat::start("memtrace-record", self.this.clone());
        let error = started.map(|new| *heartbeat = Some(new)).err()?;
        NO_THREAD.text(format_args!("cannot record memory between scopes: {error}"))
    }

    fn finish(&self, present: Option<&Present>) {
        let _unmetered = Unmetered::begin();
        let heartbeat = self.heartbeat.lock().take();
        drop(heartbeat);
        let is_due = match *self.output.lock() {
            // A child that merely inherited the recorder has nothing to finish.
            Output::Unopened => self.made_in == fork::generation(),
            Output::Open { generation, is_finished, .. } => {
                generation == fork::generation() && !is_finished
            }
            Output::Abandoned => false,
        };
        if is_due {
            device_times::publish_the_rest(Some(self));
            let write = |present: &Present| {
                present.records().filter_map(|record| self.accept(record)).collect::<String>()
            };
            sys::write_stderr(&present.map_or_else(|| write(&out_of_memory::present()), write));
            if let Output::Open { is_finished, .. } = &mut *self.output.lock() {
                *is_finished = true;
            }
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.finish(None);
    }
}

impl Sink for Shared {
    fn accept(&self, record: Record<'_>) -> Option<String> {
        self.write(record)
            .or_else(|| matches!(record, Record::Open(_)).then(|| self.keep_beating())?)
    }
}

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        self.seat.take_in(subscriber, &self.shared);
        silenced::check(subscriber);
    }

    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        self.seat.hear(&self.shared);
        Interest::always()
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.shared);
    }
}
